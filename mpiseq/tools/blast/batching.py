"""Cutting the queries into batches, and choosing how many threads search one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mpiseq.errors import InputError
from mpiseq.tools.blast.options import TABULAR_FORMATS, Options
from mpiseq.tools.blast.programs import PROGRAMS, Molecule
from mpiseq.tools.blast.query import Query


class _Pace(NamedTuple):
    chunk: int
    """The query letters that BLAST scans the database for at once. Less wastes some of each scan."""
    cells_per_second: float
    """Query letters times database letters, on one core. Only its order of magnitude matters."""


_PACES = {
    "megablast": _Pace(5_000_000, 1e13),
    "dc-megablast": _Pace(500_000, 1e12),
    "blastn": _Pace(100_000, 3e11),
    "blastp": _Pace(10_000, 5e10),
    "blastx": _Pace(10_002, 5e10),
    "tblastn": _Pace(20_000, 3e10),
    "tblastx": _Pace(10_002, 1e10),
    "psiblast": _Pace(10_000, 2e10),
    "rpsblast": _Pace(10_000, 5e9),
    "rpstblastn": _Pace(10_000, 5e9),
}
_SECONDS_PER_BATCH = 120
# Starting BLAST takes a tenth of a second.
_SECONDS_OF_SHORTEST_BATCH = 0.3
_MOST_LETTERS = 1_000_000
_LETTERS_OF_LARGE_DATABASE = 10**9
MOST_QUERIES = 50_000
_MOST_TITLE_BYTES = 16 << 20
_FEWEST_FILES = 64
_MOST_THREADS = 16
_CODON = 3


class Batch(NamedTuple):
    number: int
    """Its place among the batches, if they have a fixed length."""
    start: int
    """How many queries come before it."""
    queries: list[Query]

    @property
    def stop(self) -> int:
        return self.start + len(self.queries)

    @property
    def letters(self) -> int:
        return sum(len(query.letters) for query in self.queries)


@dataclass(frozen=True)
class Lengths:
    """Of batches, in letters."""

    longest: int
    shortest: int
    chunk: int
    """What BLAST scans the database for at once."""
    grain: int = 1
    """Batches are whole runs of queries, each of which ends on reaching this many letters."""
    molecule: Molecule = "protein"
    """Of the queries, which decides what BLAST counts as a letter."""

    def next(self, letters_left: int, processes: int) -> int:
        """Half of an even share, so that a batch which takes twice its time still ends with the others."""
        return max(self.shortest, min(self.longest, letters_left // (2 * processes)))


def choose_lengths(
    program: str,
    options: Options,
    database_letters: int,
    query_letters: int,
    *,
    batch_len: int | None,
    is_fixed: bool,
    blast_batch_size: int | None,
) -> Lengths:
    """Nothing here depends on the machine, so neither do per-batch files."""
    pace = _pace(program, options)
    letters_per_second = pace.cells_per_second / max(1, database_letters)
    longest = int(max(pace.chunk, _SECONDS_PER_BATCH * letters_per_second))
    if database_letters < _LETTERS_OF_LARGE_DATABASE:
        longest = min(longest, _MOST_LETTERS)
    shortest = int(min(longest / 8, max(pace.chunk / 20, _SECONDS_OF_SHORTEST_BATCH * letters_per_second)))
    if is_fixed:
        longest = shortest = batch_len or max(shortest, min(longest, query_letters // _FEWEST_FILES))
    elif batch_len:
        longest, shortest = batch_len, min(shortest, batch_len)
    chunk = blast_batch_size or pace.chunk
    grain = chunk if _depends_on_company(program, options) else 1
    return Lengths(longest, shortest, chunk, grain, PROGRAMS[program].query)


def _depends_on_company(program: str, options: Options) -> bool:
    """Whether the report on a query depends on the others in BLAST's own chunk, which then must stay whole."""
    if program.startswith("rps"):  # Not in its hits, but in the statistics that other formats show.
        return options.format not in TABULAR_FORMATS
    return program == "tblastx" or (program in ("blastx", "tblastn") and "-ungapped" in options.given)


def rough_core_seconds(
    program: str, options: Options, database_letters: float, query_letters: float
) -> float:
    return query_letters * database_letters / _pace(program, options).cells_per_second


def _pace(program: str, options: Options) -> _Pace:
    task = options.given.get("-task") or "megablast"
    return _PACES.get(task, _PACES["blastn"]) if program == "blastn" else _PACES[program]


def threads_per_process(cores: int, rank_threads: int, most_batches: int, database_fits: bool) -> int:
    """Processes share the database's pages and never wait for each other, so one thread each is the rule.

    Threads divide the database instead. That pays when there are too few batches to go round, or when processes
    would push each other's pages out of memory.
    """
    wanted = min(_MOST_THREADS, cores // most_batches if database_fits else rank_threads)
    return max(count for count in range(1, max(1, wanted) + 1) if rank_threads % count == 0)


def cut(
    queries: Iterable[Query], lengths: Lengths, letters: int, processes: int, finished: Mapping[int, int]
) -> Iterator[Batch]:
    """Batches of the queries outside the `finished` ranges (start: stop). They hold `letters` in all."""
    number = start = size = titles = skip_to = 0
    batch: list[Query] = []
    for run in _runs(queries, lengths.grain, lengths.molecule):
        place = start + len(batch)
        is_full = size >= lengths.next(letters, processes) or len(batch) >= MOST_QUERIES
        if batch and (is_full or titles >= _MOST_TITLE_BYTES or place in finished):
            yield Batch(number, start, batch)
            number, start, letters = number + 1, place, letters - size
            batch, size, titles = [], 0, 0
        if place in finished:
            number, skip_to = number + 1, finished[place]
        if place < skip_to:
            start += len(run)
        else:
            batch += run
            for query in run:
                size += len(query.letters)
                titles += len(query.title)
    if batch:
        yield Batch(number, start, batch)
    if letters != size:
        raise InputError("the queries changed while the job read them. Run it again when they are complete.")


def _runs(queries: Iterable[Query], grain: int, molecule: Molecule) -> Iterator[list[Query]]:
    """The queries that must stay together. BLAST fails if it is given only empty ones, or nothing to translate."""
    fewest = _CODON if molecule == "nucleotide" else 1
    whole: list[Query] = []
    run: list[Query] = []
    size, can_stand_alone = 0, False
    for query in queries:
        run.append(query)
        length = query.length(molecule)
        size, can_stand_alone = size + length, can_stand_alone or length >= fewest
        if size >= grain and can_stand_alone:
            if whole:
                yield whole
            whole, run, size, can_stand_alone = run, [], 0, False
    yield from filter(None, [whole, run] if can_stand_alone else [whole + run])
