"""Queries that would end a search when their turn came, or that BLAST would misreport and still exit with 0."""

from collections.abc import Callable
from functools import partial

from mpiseq.tools.blast.batching import MOST_QUERIES
from mpiseq.tools.blast.options import XML_FORMATS, Options
from mpiseq.tools.blast.programs import Program
from mpiseq.tools.blast.query import Query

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

    def __call__(self, query: Query) -> str | None:
        if not query.has_own_id:
            return None
        if len(self._newer) >= 2 * MOST_QUERIES:
            self._older, self._newer = self._newer, {}
        key, content = hash(query.name.lower().removeprefix(b"lcl|").replace(b",", b"_")), hash(query)
        if self._newer.setdefault(key, self._older.get(key, content)) == content:
            return None
        return "has the ID of another query, and would get its hits. Rename it, or leave out -parse_deflines"
