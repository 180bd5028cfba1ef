"""Searching one batch."""

import contextlib
import mmap
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from mpiseq.errors import InputError, ToolError, UsageError
from mpiseq.tools.blast import programs, reports
from mpiseq.tools.blast.batching import Batch
from mpiseq.tools.blast.database import Database
from mpiseq.tools.blast.hits import HitColumns
from mpiseq.tools.blast.options import (
    ARCHIVE_FORMAT,
    COMMA_FORMATS,
    FORMAT_WITH_HEADER,
    TABULAR_FORMATS,
    Options,
    shown_columns,
)
from mpiseq.tools.blast.programs import Manual, Program
from mpiseq.tools.blast.query import Query
from mpiseq.tools.blast.reports import Renaming, Report, Text
from mpiseq.tools.blast.screening import Assignment, Screen

_BLOCK_BYTES = 1 << 20
_BY_DATABASE = 2
_UNSEARCHABLE = re.compile(b"Could not calculate ungapped Karlin-Altschul parameters")
_SEARCHABLE = {"protein": b"ACDEFGHIKLMNPQRSTVWY", "nucleotide": b"ATGGCATGCGACGAATTCGGTCACATCAAACTG"}


@dataclass
class Found:
    """A batch's report. `head`, `body` and `tail` make a whole one, and the bodies of batches can be joined."""

    head: bytes
    body: Iterator[bytes]
    tail: bytes
    warnings: list[str]
    reports: int = 0
    queries_with_hits: int | None = None
    """Known once the body has been read, if the format shows it."""
    assignments: list[Assignment] = field(default_factory=list)
    """Of each query, once the body has been read, if there is a screen."""


@dataclass(frozen=True)
class Search:
    program: Program
    options: Options
    database: Database
    database_name: str
    """As the user gave it."""
    variables: Mapping[str, str]
    """For BLAST's environment."""
    scratch: Path
    screen: Screen | None = None
    threading: Sequence[str] = ()

    def check(self) -> None:
        """BLAST checks its options and opens the database even if there is no query."""
        try:
            with self._output([], self.options.outfmt, []):
                pass
        except ToolError as error:
            complaint = programs.complaint(error)
            if "Database error" in complaint:
                raise InputError(
                    f"{self.program.name} cannot search {self.database_name}: {complaint}."
                ) from None
            raise UsageError(
                f"{self.program.name} refuses --options: {complaint}. See `{self.program.name} -help`."
            ) from None

    @contextlib.contextmanager
    def run(self, batch: Batch) -> Iterator[Found]:
        options, warnings, searched = self.options, list[str](), batch.queries
        with contextlib.ExitStack() as files:
            output = files.enter_context(self._output(searched, self._outfmt, warnings))
            text = files.enter_context(_mapped(output))
            if companion := self._companion(searched, text, warnings):
                searched = [*searched, companion]
                output = files.enter_context(self._output(searched, self._outfmt, []))
                text = files.enter_context(_mapped(output))
            format = 7 if options.format in TABULAR_FORMATS else options.format
            renaming = Renaming(
                format,
                batch.queries,
                batch.start,
                (os.fsencode(self.database.argument), os.fsencode(self.database_name)),
                options.parses_titles,
                options.has_rounds,
            )
            warnings = list(map(renaming.warning, warnings))
            if options.is_mergeable:
                report = Report(text, format, len(searched), options.has_rounds)
                yield self._take_apart(report, renaming, warnings)
            else:
                reports.check_end(text, options.format)
                blocks = (text[start : start + _BLOCK_BYTES] for start in range(0, len(text), _BLOCK_BYTES))
                found = Found(b"", blocks, b"", warnings)
                if self.screen and options.format == ARCHIVE_FORMAT:
                    self._screen_archive(output, len(batch.queries), self.screen, found)
                yield found

    @property
    def _outfmt(self) -> str:
        """The other tables are cut from 7, whose comments prove that no query is missing."""
        options = self.options
        if options.format not in TABULAR_FORMATS:
            return options.outfmt
        if self.screen:
            return HitColumns(options.fields).outfmt
        delimiter = [] if options.delimiter == "\t" else [f"delim={options.delimiter}"]
        return " ".join(["7", *delimiter, *options.fields])

    def _companion(self, queries: Sequence[Query], text: Text, warnings: Sequence[str]) -> Query | None:
        """If BLAST can search none of a batch's queries, it reports on them otherwise than it would in company."""
        if not self.options.is_mergeable or self.options.format in TABULAR_FORMATS:
            return None
        # XML and JSON hold the warnings themselves.
        unsearchable = sum(len(_UNSEARCHABLE.findall(said)) for said in (text, "".join(warnings).encode()))
        if unsearchable < sum(bool(query.length(self.program.query)) for query in queries):
            return None
        letters = _SEARCHABLE[self.program.query]
        return Query(b"companion", letters * (2 + self.options.first_letter // len(letters)))

    def _take_apart(self, report: Report, renaming: Renaming, warnings: list[str]) -> Found:
        is_bare = self.options.format in TABULAR_FORMATS and self.options.format != 7
        columns = HitColumns(self.options.fields, self.options.delimiter)

        def body() -> Iterator[bytes]:
            found.queries_with_hits = 0
            for section in report:
                if section.query >= len(renaming.queries):  # The companion.
                    continue
                found.queries_with_hits += section.has_hits and section.round == 1
                text = renaming.section(section)
                if self.screen:
                    hits, text = columns.take(text)
                    # The last of psiblast's rounds decides.
                    found.assignments[section.query :] = [self.screen.assign(hits)]
                if section.query or section.round > 1:
                    text = reports.separator(self.options.format) + text
                if self.options.format in COMMA_FORMATS and self.program.ignores_delim:
                    text = text.replace(b"\t", b",")
                yield reports.split_comments(text)[1] if is_bare else text

        tail = b"" if is_bare else report.tail
        head = self._header if self.options.format == FORMAT_WITH_HEADER else renaming.head(report.head)
        found = Found(head, body(), tail, warnings, len(report))
        return found

    @property
    def _header(self) -> bytes:
        delimiter = "," if self.program.ignores_delim else self.options.delimiter
        return os.fsencode(delimiter.join(shown_columns(self.options.fields)) + "\n")

    def _screen_archive(self, archive: IO[bytes], queries: int, screen: Screen, found: Found) -> None:
        columns = HitColumns([])
        limit = self.options.given.get("-max_target_seqs")
        arguments = ["-archive", "/dev/stdin", "-outfmt", columns.outfmt]
        arguments += ["-max_target_seqs", limit] if limit else []
        with self._temporary() as table:
            programs.run(
                "blast_formatter", arguments, table, archive, self.database.working_folder, self.variables
            )
            with _mapped(table) as text:
                sections = Report(text, 7, queries)
                found.assignments = [screen.assign(columns.take(section.text)[0]) for section in sections]
        found.queries_with_hits = sum(assignment.best_hits > 0 for assignment in found.assignments)

    @contextlib.contextmanager
    def _output(self, queries: Sequence[Query], outfmt: str, warnings: list[str]) -> Iterator[IO[bytes]]:
        words = self.options.words(self.database.way_to)
        arguments = ["-db", self.database.argument, *words, "-outfmt", outfmt, *self.threading]
        with self._temporary() as fasta, self._temporary() as output:
            fasta.writelines(query.as_searched() for query in queries)
            fasta.seek(0)
            warnings += programs.run(
                self.program.name, arguments, output, fasta, self.database.working_folder, self.variables
            )
            yield output

    def _temporary(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self.scratch)


def threading_options(threads: int, manual: Manual) -> list[str]:
    """Threads divide the database, since processes already divide the queries.

    That is the default, except in the versions that have a mode of its own for it, and otherwise choose.
    """
    if threads == 1:
        return []
    mode = ["-mt_mode", str(_BY_DATABASE)] if manual.highest_mt_mode >= _BY_DATABASE else []
    return ["-num_threads", str(threads), *mode]


@contextlib.contextmanager
def _mapped(file: IO[bytes]) -> Iterator[Text]:
    if not os.fstat(file.fileno()).st_size:
        yield b""
        return
    with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
        yield text
