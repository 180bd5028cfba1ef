"""A BLAST search, split by query."""

import contextlib
import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from mpiseq.engine.job import Job
from mpiseq.options import Settings
from mpiseq.pipelines import gather, resume, transfer
from mpiseq.pipelines.blast import preparing, screen, search
from mpiseq.pipelines.blast.preparing import Inputs, Request
from mpiseq.pipelines.blast.search import BATCHES_FOLDER, GROUP, Plan
from mpiseq.pipelines.gather import Outputs
from mpiseq.storage.urls import Location
from mpiseq.system import resources
from mpiseq.system.files import partial_path
from mpiseq.tools.blast import batching
from mpiseq.tools.blast.batching import Batch
from mpiseq.tools.blast.database import MEMORY_MARGIN
from mpiseq.tools.blast.search import threading_options

RESULT = "results.out.gz"

_BATCH_FILE = re.compile(r"batch_\d+-.*\.out\.gz|queries_\d+-\d+\.out\.gz")


@dataclass(frozen=True)
class BlastOptions:
    request: Request
    merge: bool
    batch_len: int | None
    results: Location | None
    memory_margin: float = MEMORY_MARGIN
    """The memory that a node needs, as a multiple of the database's size."""


class _Group(NamedTuple):
    name: str


def run_blast(job: Job, options: BlastOptions) -> None:
    groups = [_Group(GROUP)]
    if options.results:
        transfer.check_writable(job, options.results)
    inputs = preparing.prepare(job, options.request)
    inputs, plan = tune(job, options, inputs)
    _open_out(job, groups, options, inputs, plan)
    if resume.unfinished(job, groups):
        job.world.broadcast(lambda: _make_folders(job, options.merge))
        search.search_batches(job, inputs.search, plan)
        outputs = [job.threads.run(lambda: _outputs(job, options, inputs))] if job.world.is_root else []
        gather.gather(job, outputs)
    if job.world.is_root:
        job.threads.run(lambda: _remove_batches(job.out, keep=set()))
    tools = {options.request.program.name: inputs.manual.version}
    resume.close_out(job, groups, _describe(options), tools, options.results)


def tune(job: Job, options: BlastOptions, inputs: Inputs) -> tuple[Inputs, Plan]:
    request, census = options.request, inputs.census
    chunk = inputs.search.variables.get("BATCH_SIZE", "")
    lengths = batching.choose_lengths(
        request.program.name,
        request.options,
        inputs.contents.letters,
        census.letters,
        batch_len=options.batch_len,
        is_fixed=not options.merge,
        blast_batch_size=int(chunk) if chunk.isdecimal() else None,
    )
    cores, memories = zip(*job.world.all_gather((job.threads.count, resources.memory_limit())), strict=True)
    fits = inputs.bytes_to_cache * options.memory_margin <= min(memories)
    if not fits:
        job.progress.warn(
            f"the database needs {inputs.bytes_to_cache * options.memory_margin / 1e9:,.1f} GB of memory, and a "
            f"node offers {min(memories) / 1e9:,.1f} GB. Every batch will read it from disk again; ask for more."
        )
    most_batches = min(census.queries, math.ceil(census.letters / max(lengths.shortest, lengths.grain)))
    threads = min(job.threads.count, request.options.threads or 0) or batching.threads_per_process(
        sum(cores), job.threads.count, most_batches, fits
    )
    processes = job.threads.count // threads
    all_processes = sum(job.world.all_gather(processes))
    job.progress.log(
        f"{census.queries:,} queries of {census.letters:,} letters, in batches of up to {lengths.longest:,}; "
        f"{all_processes} x {threads} (processes x threads)"
    )
    threaded = replace(inputs.search, threading=threading_options(threads, inputs.manual))
    plan = Plan(
        inputs.files,
        census,
        lengths,
        processes,
        all_processes,
        threads,
        _batch_names(options, census.queries),
    )
    return replace(inputs, search=threaded), plan


def _batch_names(options: BlastOptions, queries: int) -> Callable[[Batch], str]:
    if options.merge:
        width = len(str(queries))
        return lambda batch: (
            f"{BATCHES_FOLDER}/queries_{batch.start + 1:0{width}}-{batch.stop:0{width}}.out.gz"
        )
    request = options.request
    return lambda batch: f"batch_{batch.number:03}-{request.program.name}-{request.database.name}.out.gz"


def _open_out(job: Job, groups: list[_Group], options: BlastOptions, inputs: Inputs, plan: Plan) -> None:
    request = options.request

    def settings(_: _Group) -> dict[str, Settings]:
        lists = request.options.files
        return {
            search.STAGE: {
                "--program": request.program.name,
                "the version of BLAST+": inputs.manual.version,
                "the queries' checksum": inputs.census.digest[:16],
                "--db": str(request.database),
                "the checksum of the database's sizes and times": inputs.identity,
                **{name: value or True for name, value in request.options.given.items()},
                **{f"the checksum of {name}": _checksum(path) for name, path in lists.items()},
                "-outfmt": request.options.outfmt,
                "--no-merge": not options.merge,
                "--batch-len": None if options.merge else plan.lengths.longest,
                "BLAST's chunk": plan.lengths.grain,
                "the checksum of --taxonomy": inputs.taxonomy_identity,
                "--expect-taxon": request.expected_taxon,
            },
            gather.STAGE: {},
        }

    def possible_names(_: str) -> list[str]:
        return [RESULT, *screen.NAMES, *(str(path.relative_to(job.out)) for path in _batch_files(job.out))]

    if job.world.is_root:
        job.store.folder.mkdir(exist_ok=True)  # The way to the batches' files leads through it.
    resume.open_out(job, groups, settings, [file.path for file in inputs.files], possible_names)


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _batch_files(out: Path) -> list[Path]:
    candidates = [*out.glob("batch_*"), *(out / BATCHES_FOLDER).glob("queries_*")]
    return [path for path in candidates if _BATCH_FILE.fullmatch(path.name)]


def _make_folders(job: Job, merge: bool) -> None:
    _remove_batches(
        job.out, keep={job.out / batch["file"] for batch in search.stored_batches(job.checkpoint)}
    )
    job.store.folder.mkdir(exist_ok=True)
    if merge:
        (job.out / BATCHES_FOLDER).mkdir(exist_ok=True)


def _remove_batches(out: Path, keep: set[Path]) -> None:
    """Those that wait to be merged, and the drafts of a killed launch."""
    folder = out / BATCHES_FOLDER
    drafts = [path for stem in ("batch_*", "queries_*") for path in out.glob(partial_path(Path(stem)).name)]
    for path in [*drafts, *(path for path in _batch_files(out) if path.parent == folder)]:
        if path not in keep:
            path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _outputs(job: Job, options: BlastOptions, inputs: Inputs) -> Outputs:
    batches = search.stored_batches(job.checkpoint)
    search.check_complete(batches, inputs.census)
    preparing.check_database_unchanged(inputs)
    with_hits = [batch["queries_with_hits"] for batch in batches]
    summary: dict[str, Any] = {
        "batches": len(batches),
        "database": inputs.contents._asdict(),
        "counts": {
            "queries": inputs.census.queries,
            "letters": inputs.census.letters,
            "queries_with_hits": None if None in with_hits else sum(filter(None, with_hits)),
            "warnings": sum(batch["warnings"] for batch in batches),
        },
    }
    if options.merge:
        result = search.merged(job.store, RESULT, batches, options.request.options.format)
        outputs = Outputs(GROUP, summary, [], joined=[result])
    else:
        outputs = Outputs(GROUP, summary, [], present=[batch["file"] for batch in batches])
    if not inputs.search.screen:
        return outputs
    screened = [batch["screened"] for batch in batches if batch["screened"]]
    return screen.add_outputs(outputs, job.store, inputs.search.screen, screened, inputs.census.is_fastq)


def _describe(options: BlastOptions) -> dict[str, Any]:
    request = options.request
    return {
        "program": request.program.name,
        "query": request.queries,
        "db": request.database,
        "options": [*request.options.words(), "-outfmt", request.options.outfmt],
        "merge": options.merge,
        "batch_len": options.batch_len,
        "taxonomy": request.taxonomy,
        "expect_taxon": request.expected_taxon,
        "results": options.results,
    }
