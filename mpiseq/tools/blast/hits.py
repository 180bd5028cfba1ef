"""Reading what screening needs from a table of hits, and leaving the table as the user asked for it."""

from collections.abc import Sequence

from mpiseq.errors import ToolError
from mpiseq.tools.blast import reports
from mpiseq.tools.blast.options import shown_columns
from mpiseq.tools.blast.screening import Hit, parse_taxids

_TITLES = {"staxids": b"subject tax ids", "bitscore": b"bit score"}
_FIELDS = b"# Fields: "


class HitColumns:
    """BLAST shows a column only once, so those that the user has are read in place, and the others added."""

    def __init__(self, wanted: Sequence[str], delimiter: str = "\t") -> None:
        added = [name for name in _TITLES if name not in shown_columns(wanted)]
        self.outfmt = " ".join(["7", *wanted, *added])
        self._added = len(added)
        self._delimiter = delimiter.encode()

    def take(self, section: bytes) -> tuple[list[Hit], bytes]:
        """The hits in a section of `outfmt`, and that section without the added columns."""
        comments, table = reports.split_comments(section)
        listed = comments.partition(b"\n" + _FIELDS)[2].partition(b"\n")[0]
        if not listed:
            return [], section
        titles = listed.split(b", ")
        taxids, score = map(titles.index, _TITLES.values())
        kept = len(titles) - self._added
        hits, lines = [], []
        for line in table.split(b"\n"):
            fields = line.split(b"\t")
            if len(fields) == len(titles):
                hits.append(Hit(parse_taxids(fields[taxids].decode()), float(fields[score])))
            elif len(fields) > 1:  # Others are psiblast's remarks.
                raise ToolError(f"BLAST wrote {len(fields)} columns instead of {len(titles)}: {line[:200]!r}")
            lines.append(self._delimiter.join(fields[:kept]))
        comments = comments.replace(_FIELDS + listed, _FIELDS + b", ".join(titles[:kept]))
        return hits, comments + b"\n".join(lines)
