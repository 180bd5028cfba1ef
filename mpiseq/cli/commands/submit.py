"""Size a job for Slurm, and queue it.

For example: mpiseq submit -A lab -- run -r ref.fa -1 r1.fq.gz -2 r2.fq.gz -o out
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

from mpiseq import cli
from mpiseq.errors import MpiseqError, ResourceError, UsageError
from mpiseq.launch import slurm
from mpiseq.launch.slurm import Allocation
from mpiseq.launch.slurm.batch_script import Batch
from mpiseq.launch.survey import is_out, survey
from mpiseq.options import values
from mpiseq.planning.sizing import Wishes, Workload, size_index_job, size_job
from mpiseq.planning.workloads import WORKLOADS
from mpiseq.tools.blast.elastic_config import ElasticConfig

_REQUEUES = 5
_REQUEUES_IF_PREEMPTIBLE = 50
# The script and `mpiseq status` rest on these.
_NOT_FOR_SBATCH = {
    *("--job-name", "-J", "--signal", "--array", "-a", "--wrap", "--clusters", "-M", "--test-only"),
    *("--partition", "-p", "--nodes", "-N", "--ntasks", "-n", "--ntasks-per-node", "--cpus-per-task", "-c"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs="*", metavar="JOB", help="after --, a command without the word mpiseq")
    parser.add_argument(
        "--cfg",
        type=Path,
        metavar="FILE",
        help="an ElasticBLAST file; JOB is then options of `blast`, if any",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the script and estimates; queue nothing"
    )

    group = parser.add_argument_group("size", "What is left out follows from the input and from sinfo.")
    group.add_argument("-p", "--partition", help="(default: the smallest that fits)")
    group.add_argument("-N", "--nodes", type=values.at_least(1), metavar="N")
    group.add_argument("-n", "--ranks", type=values.at_least(1), metavar="N", help="in all")
    group.add_argument("-c", "--threads", type=values.at_least(1), metavar="N", help="per rank")
    group.add_argument("--mem", type=values.memory_size, metavar="SIZE", help="per node, with the index")
    group.add_argument("-t", "--time", type=_time_limit, help="as for sbatch, or such as 90m or 4h")

    group = parser.add_argument_group("queueing")
    group.add_argument("-A", "--account")
    group.add_argument("-q", "--qos")
    group.add_argument(
        "--sbatch",
        action="append",
        default=[],
        metavar="OPTION",
        help="one more sbatch option, written as in --sbatch=--constraint=avx2; repeatable",
    )
    group.add_argument("--preemptible", action="store_true", help="requeue after pre-emption too")
    group.add_argument(
        "--requeues",
        type=values.at_least(0),
        metavar="N",
        help=f"at most (default: {_REQUEUES}, or {_REQUEUES_IF_PREEMPTIBLE} with --preemptible)",
    )


def main(arguments: argparse.Namespace) -> int:
    words = arguments.job
    if arguments.cfg:
        words = ["blast", f"--cfg={arguments.cfg}", *(words[1:] if words[:1] == ["blast"] else words)]
    if not words or words[0] not in WORKLOADS:
        raise UsageError(f"give --cfg, or a JOB after -- that begins with one of: {', '.join(WORKLOADS)}.")
    job = cli.parse_arguments(words)
    wishes = _wishes(arguments, job)
    if config := getattr(job, "config", None):
        wishes = _apply_config(config, arguments, wishes)
    batch = _batch(arguments, job.out)
    work = WORKLOADS[job.command_name](job)
    cluster = slurm.node_types()
    try:
        size = size_job(work, wishes, cluster)
    except ResourceError as error:
        note = (
            f"\n  Those flags override num-nodes, num-cpus, mem-request and mem-limit in {job.cfg}."
            if config
            else ""
        )
        raise ResourceError(f"{error}{note}") from None
    scripts = {}
    if work.index:
        index_size = size_index_job(work.index, wishes.partition, cluster)
        scripts["index"] = batch.index_script(work.index.words, index_size)
    # After the --, that flag means what it means before: the script that is shown is the real job's.
    scripts["job"] = batch.job_script([word for word in words if word != "--dry-run"], size)

    print(_describe(work, size), file=sys.stderr)
    if arguments.dry_run or getattr(job, "dry_run", False):
        print(*scripts.values(), sep="\n", end="")
    else:
        print(_queue(scripts, job.out))
    return 0


def _time_limit(text: str) -> float:
    try:
        seconds: float = slurm.parse_time(text)
    except ValueError:
        seconds = values.seconds(text)
    if seconds < 60:
        raise argparse.ArgumentTypeError(f"expected at least a minute, not {text!r}")
    return seconds


def _wishes(arguments: argparse.Namespace, job: argparse.Namespace) -> Wishes:
    for name in ("ranks", "threads"):
        if len({getattr(arguments, name), getattr(job, name)} - {None}) > 1:
            raise UsageError(f"--{name} has one value before the -- and another after it. Give it once.")
    return Wishes(
        partition=arguments.partition,
        nodes=arguments.nodes,
        ranks=arguments.ranks or job.ranks,
        threads=arguments.threads or job.threads,
        node_memory=arguments.mem,
        rank_memory=job.memory,
        seconds=arguments.time,
    )


def _apply_config(config: ElasticConfig, arguments: argparse.Namespace, wishes: Wishes) -> Wishes:
    """Fill in what the flags leave open, in `arguments` too."""
    for warning in config.warnings:
        print(f"mpiseq: warning: {warning}", file=sys.stderr)
    arguments.preemptible |= config.preemptible
    if config.labels:
        arguments.sbatch = [f"--comment={config.labels}", *arguments.sbatch]
    # Both are for one search process, and would starve a whole node if they were its limit.
    for_a_search = max(config.mem_request or 0, config.mem_limit or 0)
    return replace(
        wishes,
        nodes=wishes.nodes or (None if wishes.ranks else config.nodes),
        threads=wishes.threads or config.threads,
        least_node_memory=0 if wishes.node_memory else for_a_search,
    )


def _batch(arguments: argparse.Namespace, out: Path) -> Batch:
    for option in arguments.sbatch:
        name = option.partition("=")[0] if option.startswith("--") else option[:2]
        if not name.startswith("-") or " " in name:
            raise UsageError(f"--sbatch takes one option, as in --sbatch=--constraint=avx2, not {option!r}.")
        if name in _NOT_FOR_SBATCH:
            raise UsageError(f"{name} cannot be passed to sbatch. See `mpiseq submit --help` for the size.")
    named = [f"--{name}={value}" for name in ("account", "qos") if (value := getattr(arguments, name))]
    requeues = arguments.requeues
    if requeues is None:
        requeues = _REQUEUES_IF_PREEMPTIBLE if arguments.preemptible else _REQUEUES
    return Batch(out, [*named, *arguments.sbatch], requeues, arguments.preemptible)


def _describe(work: Workload, size: Allocation) -> str:
    lines = [f"Partition {size.partition}: nodes {size.nodes}, ranks {size.ranks}, threads {size.threads}."]
    if work.cpu_seconds is None:
        lines.append("No estimate of core-hours or disk: the amount of work is unknown.")
    else:
        lines.append(f"Estimated core-hours: {work.cpu_seconds / 3600:,.2f}")
    if prediction := work.predict(size.nodes, size.ranks, size.threads):
        lines.append(
            f"Modelled time: {prediction.seconds / 60:,.1f} minutes at {prediction.efficiency:.0%} efficiency, "
            f"limited first by {prediction.bottleneck}"
        )
    if work.result_bytes is not None:
        results, intermediates = (
            work.result_bytes / 1e9,
            work.intermediate_bytes_on(size.ranks * size.threads) / 1e9,
        )
        lines.append(f"Estimated disk: {results:,.2f} GB of results, {intermediates:,.2f} GB more meanwhile")
    if size.node_memory and work.cached_memory > size.node_memory:
        lines.append(
            f"mpiseq: warning: the database or shared files need {work.cached_memory / 1e9:,.1f} GB, and a node "
            f"gets {size.node_memory / 1e9:,.1f} GB, so they will be read from disk again and again."
        )
    if work.index:
        lines.append(
            f"A one-node job first builds the index, of an estimated {work.index.disk / 1e9:,.2f} GB."
        )
    return "\n".join(lines)


def _queue(scripts: dict[str, str], out: Path) -> str:
    """Each script waits for the one before. Returns the number of the last."""
    if is_out(out) and (state := survey(out)).is_active:
        raise UsageError(f"{out} has a job that is {state.state}. Wait for it, or use `mpiseq delete`.")
    (out / "logs").mkdir(parents=True, exist_ok=True)
    submitted = time.time()
    numbers: list[str] = []
    try:
        for name, text in scripts.items():
            path = out / "logs" / f"{name}.sbatch"
            path.touch(0o600)  # A URL in it may hold a secret.
            path.write_text(text)
            numbers.append(slurm.submit(path, out, after=numbers[-1] if numbers else None))
        slurm.Submission(numbers[-1], submitted).save(out)
    except (MpiseqError, OSError, KeyboardInterrupt):
        if numbers:
            slurm.cancel(numbers)
        raise
    return numbers[-1]
