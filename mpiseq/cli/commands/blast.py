"""Spread a BLAST+ search over the ranks, and merge it into one result.

The same command again resumes the job.
"""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mpiseq.cli import jobs
from mpiseq.engine.library import launched_rank
from mpiseq.errors import UsageError
from mpiseq.options import values
from mpiseq.tools.blast.options import Options
from mpiseq.tools.blast.programs import PROGRAMS

if TYPE_CHECKING:
    from mpiseq.engine.job import Job
    from mpiseq.tools.blast.elastic_config import ElasticConfig

_ESTIMATE_FOLDER = "estimate"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--program", choices=PROGRAMS, metavar="NAME", help=", ".join(PROGRAMS))
    parser.add_argument(
        "--query",
        type=values.input_path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="FASTA or FASTQ, a folder or archive of them, a .query-list, or a URL",
    )
    parser.add_argument(
        "--db", type=values.location, help="a BLAST database, an archive of one, a FASTA file, or a URL"
    )
    parser.add_argument(
        "-o", "--out", type=values.local_folder, help="the output folder, which all hosts must see"
    )
    parser.add_argument(
        "--results",
        type=values.destination,
        metavar="URL",
        help="copy the outputs to s3://, gs:// or a folder",
    )
    parser.add_argument(
        "--options", type=values.words, metavar="'...'", help="for BLAST, as in '-evalue 1e-5 -outfmt 7'"
    )
    parser.add_argument("--cfg", type=Path, metavar="FILE", help="an ElasticBLAST file, which flags override")
    parser.add_argument(
        "--dry-run",
        action=argparse.BooleanOptionalAction,
        help="only print the search that the call comes to",
    )

    group = parser.add_argument_group("batches")
    group.add_argument(
        "--batch-len", type=values.bases, metavar="N", help="query letters per batch (default: by the search)"
    )
    group.add_argument(
        "--merge",
        action=argparse.BooleanOptionalAction,
        help="write one result, or a file for each batch (default: one, except with --cfg)",
    )
    group.add_argument("--estimate", action="store_true", help="only search a sample, and predict the time")
    group.add_argument("--price-per-core-hour", type=_price, metavar="PRICE", help="predict the cost too")

    group = parser.add_argument_group("screening")
    group.add_argument(
        "--taxonomy", type=values.location, metavar="DIR", help="NCBI's taxdump; assign each query to a taxon"
    )
    group.add_argument(
        "--expect-taxon",
        type=values.at_least(1),
        metavar="ID",
        help="and drop the queries that are foreign to it",
    )
    jobs.add_job_arguments(parser)


def check(arguments: argparse.Namespace) -> None:
    """Leaves in `arguments` what the flags and the file come to together, and the file itself as `config`."""
    arguments.config = _apply_config(arguments) if arguments.cfg else None
    needed = {
        "--program": arguments.program,
        "--query": arguments.query,
        "--db": arguments.db,
        "-o": arguments.out,
    }
    if missing := [flag for flag, value in needed.items() if not value]:
        raise UsageError(f"the search needs {', '.join(missing)}. See `mpiseq blast --help`.")
    if arguments.expect_taxon and not arguments.taxonomy:
        raise UsageError("--expect-taxon needs --taxonomy, the folder of NCBI's taxdump.")
    if arguments.price_per_core_hour is not None and not arguments.estimate:
        raise UsageError("--price-per-core-hour goes with --estimate.")
    options = arguments.blast_options = Options.parse(arguments.options or ())
    if arguments.merge and not options.is_mergeable:
        raise UsageError(
            "only formats 0, 5, 6, 7, 10 and 15 can be merged. Choose one, or leave out --merge."
        )
    if arguments.taxonomy and not options.can_be_screened:
        raise UsageError(
            "--taxonomy needs -outfmt 6, 7 or 10, or 11 unless psiblast iterates. Choose one of those."
        )
    if arguments.merge is None:
        arguments.merge = options.is_mergeable and not arguments.cfg
    arguments.search_out = arguments.out
    if arguments.estimate:  # A job of its own, so that OUT keeps the state of the search itself.
        arguments.out /= _ESTIMATE_FOLDER


def _apply_config(arguments: argparse.Namespace) -> ElasticConfig:
    from mpiseq.tools.blast.elastic_config import read_config, with_default_format

    flags = {
        "program": arguments.program,
        "db": arguments.db,
        "queries": arguments.query,
        "results": arguments.out or arguments.results,
    }
    config = read_config(arguments.cfg, [key for key, value in flags.items() if value])
    from_file = {
        "program": config.program,
        "db": config.db,
        "query": list(config.queries),
        "out": config.out,
        "results": config.upload_to,
        "options": config.options,
        "batch_len": config.batch_len,
        "task_timeout": config.task_timeout,
        "dry_run": config.dry_run,
    }
    for name, value in from_file.items():
        if getattr(arguments, name) is None:
            setattr(arguments, name, value)
    arguments.options = with_default_format(arguments.options)
    return config


def main(arguments: argparse.Namespace) -> int:
    if arguments.dry_run:
        _describe(arguments)
        return 0
    return jobs.start(arguments, partial(_workflow, arguments))


def _warnings(arguments: argparse.Namespace) -> Iterator[str]:
    yield from arguments.config.warnings if arguments.config else ()
    for name in arguments.blast_options.ignored:
        yield f"{name} is left out, since mpiseq divides the queries itself."


def _describe(arguments: argparse.Namespace) -> None:
    if launched_rank() != 0:
        return
    for warning in _warnings(arguments):
        print(f"mpiseq: warning: {warning}", file=sys.stderr)
    flags = {
        "--program": arguments.program,
        "--db": arguments.db,
        "-o": arguments.search_out,
        "--results": arguments.results,
        "--options": shlex.join(arguments.options or ()),
        "--batch-len": arguments.batch_len,
        "--taxonomy": arguments.taxonomy,
        "--expect-taxon": arguments.expect_taxon,
    }
    words = ["--query", *arguments.query, *(word for flag in flags.items() if flag[1] for word in flag)]
    print("mpiseq blast", shlex.join(map(str, words)), "--merge" if arguments.merge else "--no-merge")


def _workflow(arguments: argparse.Namespace, job: Job) -> None:
    from mpiseq.pipelines.blast.estimate import run_estimate
    from mpiseq.pipelines.blast.pipeline import BlastOptions, run_blast
    from mpiseq.pipelines.blast.preparing import Request
    from mpiseq.pipelines.transfer import INPUTS_FOLDER
    from mpiseq.tools.blast.database import MEMORY_MARGIN

    for warning in _warnings(arguments):
        job.progress.warn(warning)
    config = arguments.config
    request = Request(
        PROGRAMS[arguments.program],
        arguments.query,
        arguments.db,
        arguments.blast_options,
        arguments.search_out / INPUTS_FOLDER,
        arguments.taxonomy,
        arguments.expect_taxon,
        config and config.blastdb_source,
    )
    margin = (config and config.db_memory_margin) or MEMORY_MARGIN
    options = BlastOptions(request, arguments.merge, arguments.batch_len, arguments.results, margin)
    if arguments.estimate:
        run_estimate(job, options, arguments.price_per_core_hour)
    else:
        run_blast(job, options)


def _price(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a price such as 0.04, not {text!r}")
    return float(text)
