"""BLAST's reports, taken apart by query, so that those of many batches join into that of one serial run."""

import contextlib
import html
import json
import mmap
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from isal import isal_zlib

from mpiseq.errors import ToolError
from mpiseq.tools.blast.query import Query

Text = bytes | mmap.mmap

GZIP_WINDOW = 16 + isal_zlib.MAX_WBITS


class _Layout(NamedTuple):
    section: re.Pattern[bytes]
    """Where the report on a query, or on one of its rounds, starts."""
    tail: re.Pattern[bytes]
    later_round: re.Pattern[bytes] | None
    hit: re.Pattern[bytes]


def _lines(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(pattern, re.MULTILINE)


_LAYOUTS = {
    0: _Layout(
        _lines(rb"^(?:Results from round \d+\n+)?Query= "),
        _lines(rb"^  Database: (?s:.*)^Matrix: .*\n(?:.+\n)*\Z"),
        _lines(rb"\AResults from round (?!1\n)"),
        _lines(rb"^(?:Sequences producing significant|>)"),
    ),
    5: _Layout(
        _lines(rb"^<Iteration>$"),
        _lines(rb"^</BlastOutput_iterations>\n</BlastOutput>\n+\Z"),
        None,
        _lines(rb"^<Hit>$"),
    ),
    7: _Layout(
        _lines(rb"^# [A-Z]+ \d+\.\d+\.\d+\+?$"),
        _lines(rb"^# BLAST processed \d+ queries\n\Z"),
        _lines(rb"\A.*\n# Iteration: (?!1\n)"),
        _lines(rb"^# [1-9]\d* hits found$"),
    ),
    15: _Layout(_lines(rb'^\{\n\s+"report": '), _lines(rb"^\]\n\}\n+\Z"), None, _lines(rb'^ +"hsps": ')),
}
_ENDINGS = {
    **dict.fromkeys((0, 1, 2, 3, 4), _lines(rb"^Matrix: ")),
    11: _lines(rb"^\}\s*\Z"),
    16: _lines(rb"^</BlastXML2>\s*\Z"),
}
_TAIL_BYTES = 1 << 16
_XML_QUERY = re.compile(rb"<Iteration_query-ID>.*")
_XML_NUMBER = re.compile(rb"(?<=<Iteration_iter-num>)\d+")
_COMMENTS = re.compile(rb"(?:# .*\n)*?# \d+ hits found\n|(?:# .*\n)*")
_ROUND = b"Results from round"
_NO_HITS = b"# 0 hits found\n"
_LONGEST_LABEL, _SHORTENED_LABEL = 35, 25


class Section(NamedTuple):
    text: bytes
    query: int
    """Its place in the batch."""
    round: int
    has_hits: bool


class Report:
    """A batch's report in format 0, 5, 7 or 15. Raises ToolError unless it is whole."""

    def __init__(self, text: Text, format: int, queries: int, has_rounds: bool = False) -> None:
        self._text, self._format, self._queries, self._has_rounds = text, format, queries, has_rounds
        self._layout = layout = _LAYOUTS[format]
        self._starts = [found.start() for found in layout.section.finditer(text)]
        tail = self._starts and layout.tail.search(text, max(self._starts[-1], len(text) - _TAIL_BYTES))
        if not tail:
            raise ToolError("BLAST exited with status 0, but its report is cut short.")
        # Two empty lines go before the end of format 0, and before each query unless psiblast names its round.
        names_rounds = text[self._starts[0] : self._starts[0] + len(_ROUND)] == _ROUND
        self._end = tail.start() - (2 if names_rounds else 0)
        self.head, self.tail = text[: self._starts[0]], text[self._end :]

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Section]:
        query, round, previous = -1, 0, b""
        for start, stop in zip(self._starts, [*self._starts[1:], self._end], strict=True):
            text = self._text[start:stop].removesuffix(separator(self._format))
            is_later = self._has_rounds and self._is_later_round(text, previous)
            query, round, previous = (query, round + 1, text) if is_later else (query + 1, 1, text)
            if query < self._queries:
                yield Section(text, query, round, bool(self._layout.hit.search(text)))
        if query + 1 != self._queries:
            raise ToolError(
                f"BLAST exited with status 0, but reported on {query + 1} of {self._queries} queries."
            )

    def _is_later_round(self, text: bytes, previous: bytes) -> bool:
        if self._format == 5:
            return _XML_QUERY.findall(text)[:1] == _XML_QUERY.findall(previous)[:1]
        return bool(self._layout.later_round and self._layout.later_round.match(text))


def check_end(text: Text, format: int) -> None:
    """For the formats that are not taken apart. Not all of them show where they end."""
    ending = _ENDINGS.get(format)
    if ending and not ending.search(text, max(0, len(text) - _TAIL_BYTES)):
        raise ToolError("BLAST exited with status 0, but its report is cut short.")


def separator(format: int) -> bytes:
    """What goes between two sections."""
    return b",\n" if format == 15 else b""


def closing_comment(reports: int) -> bytes:
    """The last line of format 7."""
    return b"# BLAST processed %d queries\n" % reports


def gzip_member(text: bytes) -> bytes:
    """Members can be joined into one gzip file."""
    return isal_zlib.compress(text, wbits=GZIP_WINDOW)


def split_comments(section: bytes) -> tuple[bytes, bytes]:
    """The comments of a section in format 7, and its rows, which are all that the other tables have."""
    comments = _COMMENTS.match(section)
    assert comments
    return comments[0], section[comments.end() :]


@dataclass(frozen=True)
class Renaming:
    """Turns a batch's numbers for its queries, and its name for the database, into those of a serial run."""

    format: int
    queries: Sequence[Query]
    start: int
    database: tuple[bytes, bytes]
    """As BLAST was given it, and as the user gave it."""
    has_own_ids: bool = False
    has_rounds: bool = False

    def head(self, text: bytes) -> bytes:
        return self._rename_database(text, b"<BlastOutput_db>%s<")

    def section(self, section: Section) -> bytes:
        text, place = section.text, section.query
        old, new = self._ids(place)
        if self.format == 5:
            # A serial psiblast counts the rounds of all queries, which a batch cannot know.
            number = section.round if self.has_rounds else self.start + place + 1
            text = _XML_NUMBER.sub(b"%d" % number, text, 1)
            text = text.replace(b"<Iteration_query-ID>%s<" % old, b"<Iteration_query-ID>%s<" % new, 1)
            return self._relabel(text, place, b"<Iteration_message>")
        if self.format == 15:
            text = self._rename_database(text, b'"db": "%s"')
            text = text.replace(b'"query_id": "%s"' % old, b'"query_id": "%s"' % new)
            return self._relabel(text, place, b'"message": "')
        if self.format == 7:
            text = self._rename_database(text, b"\n# Database: %s\n")
            if not self.queries[place].name:
                text = re.sub(rb"\b%s\b" % old, new, text)
            if not section.has_hits and not self.has_rounds and not text.endswith(_NO_HITS):
                text += _NO_HITS  # BLAST leaves it out if it can search none of the batch's queries.
        return text

    def warning(self, line: str) -> str:
        if self.has_own_ids:
            return line
        return re.sub(r"\bQuery_(\d+)\b", lambda found: f"Query_{self.start + int(found[1])}", line, count=1)

    def _ids(self, place: int) -> tuple[bytes, bytes]:
        return b"Query_%d" % (place + 1), b"Query_%d" % (place + 1 + (0 if self.has_own_ids else self.start))

    def _rename_database(self, text: bytes, field: bytes) -> bytes:
        old, new = (field % self._quote(name) for name in self.database)
        return text if old == new else text.replace(old, new, 1)

    def _relabel(self, text: bytes, place: int, field: bytes) -> bytes:
        """BLAST's messages start with the query's number and title, cut to a fixed width."""
        if field + b"Query_" not in text:
            return text
        labels = (b"%s %s" % (name, self.queries[place].shown_title) for name in self._ids(place))
        old, new = map(self._label, labels)
        return text.replace(old + b":", new + b":")

    def _label(self, whole: bytes) -> bytes:
        label = whole[:_SHORTENED_LABEL] + b".. " if len(whole) > _LONGEST_LABEL else whole.strip()
        if self.format == 5:
            with contextlib.suppress(UnicodeError):
                label = label.decode().encode("latin-1")  # As BLAST writes its XML.
        return self._quote(label)

    def _quote(self, text: bytes) -> bytes:
        quote: Callable[[str], str] | None = {5: _xml_text, 15: _json_text}.get(self.format)
        return quote(text.decode("latin-1")).encode("latin-1") if quote else text


def _xml_text(text: str) -> str:
    return html.escape(text).replace("&#x27;", "&apos;")


def _json_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
