"""Queries that would end a search when their turn came, or that BLAST would misreport and still exit with 0."""

import re
from collections.abc import Callable
from functools import partial
from itertools import count

from mpiseq.tools.blast.batching import MOST_QUERIES
from mpiseq.tools.blast.options import XML_FORMATS, Options
from mpiseq.tools.blast.programs import Program
from mpiseq.tools.blast.query import Query

_PDB_CHAIN = re.compile(rb"(?:pdb\|)?(\d[A-Za-z0-9]{3})[_|](\w+)")

Objection = Callable[[Query], str | None]
"""Why a search cannot take a query, and the remedy. It is asked about each query in turn."""


def objections_of(program: Program, options: Options) -> list[Objection]:
    applies: dict[Objection, bool] = {
        _has_no_residue: program.name == "psiblast",
        partial(_ends_early, program, options.first_letter): options.first_letter > 1,
        _has_title_unfit_for_xml: options.format in XML_FORMATS,
        _RepeatedId(): options.parses_titles,
    }
    return [objection for objection in applies if applies[objection]]


def _has_no_residue(query: Query) -> str | None:
    return (
        None if query.letters.strip(b"Xx") else "has no known residue, which psiblast cannot bear. Remove it"
    )


def _ends_early(program: Program, first_letter: int, query: Query) -> str | None:
    return "ends before -query_loc starts. Remove it" if query.length(program.query) < first_letter else None


def _has_title_unfit_for_xml(query: Query) -> str | None:
    """BLAST writes its XML in Latin-1."""
    if query.title.isascii() or (letter := max(query.shown_title.decode(errors="ignore") + " ")) <= "\xff":
        return None
    return f"has {letter!r} in its title, which BLAST cannot write as XML. Replace it, or use -outfmt 15"


class _RepeatedId:
    """With -parse_deflines, BLAST searches the first of two queries with one ID twice, if it reads them together.

    Only as many IDs are kept as can meet in a batch.
    """

    def __init__(self) -> None:
        self._older: dict[int, int] = {}
        self._newer: dict[int, int] = {}
        self._numbers = count(1)

    def __call__(self, query: Query) -> str | None:
        if len(self._newer) >= 2 * MOST_QUERIES:
            self._older, self._newer = self._newer, {}
        name = query.name if query.has_own_id else b"Query_%d" % next(self._numbers)
        keys, content = map(hash, _spellings(name)), hash(query)
        if all(self._newer.setdefault(key, self._older.get(key, content)) == content for key in keys):
            return None
        return "has the ID of another query, and would get its hits. Rename it, or leave out -parse_deflines"


def _spellings(name: bytes) -> list[bytes]:
    """Of the IDs in a name. Case counts only in a PDB chain, and a gi number is an ID by itself."""
    if chain := _PDB_CHAIN.fullmatch(name):
        return [chain[1].lower() + chain[2]]
    plain = name.lower().removeprefix(b"lcl|").replace(b",", b"_")
    return [plain, *re.findall(rb"^gi\|\d+", plain)]
