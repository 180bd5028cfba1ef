"""Check MPI, the launcher, binding, tools, memory and disks.

Give it the options of the job that you plan: alone, with -n, or under mpirun or srun. The exit status is 1 if
something would stop that job.
"""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

from mpiseq.cli import jobs
from mpiseq.cli.parsing import add_options
from mpiseq.engine import library
from mpiseq.engine.options import JobOptions
from mpiseq.engine.world import World
from mpiseq.errors import MpiseqError, ResourceError, UsageError
from mpiseq.launch.launchers import Launcher
from mpiseq.launch.software import check_mpi, check_tools
from mpiseq.system import checks, folders, launch
from mpiseq.system.checks import Finding, RankView, Verdict
from mpiseq.system.children import child, kill_descendants
from mpiseq.tools.aligners import ALIGNERS, DEFAULT_ALIGNER
from mpiseq.tools.callers import CALLERS

_SECONDS_TO_REPORT = 300
_ALL_HOSTS = "all hosts"
_HEALTHY = "Nothing here would stop a job."
_UNHEALTHY = "The problems above would stop a job."

Report = dict[str, list[Finding]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", type=Path, default=".", help="the job's (default: this folder)")
    parser.add_argument("--aligner", choices=ALIGNERS, help="require this aligner's program")
    parser.add_argument("--caller", choices=CALLERS, help="require this caller's program")
    parser.add_argument("--blast", action="store_true", help="require BLAST+")
    jobs.add_resource_arguments(parser)
    add_options(parser, JobOptions, only=["--threads", "--memory", "--scratch"])


def main(arguments: argparse.Namespace) -> int:
    if library.is_launched() and (launch.is_rank() or not arguments.ranks):
        return _be_a_rank(arguments)
    if library.launched_size() > 1:
        raise UsageError("-n starts the ranks itself. Leave it out under mpirun or srun.")
    general = list(check_mpi(alone=not arguments.ranks))
    if not _has_problem({_ALL_HOSTS: general}):
        try:
            if launcher := jobs.launcher_for(arguments):
                return _start_ranks(launcher)
        except ResourceError as error:
            general = [finding for finding in general if finding.topic != "launcher"]
            general.append(Finding("launcher", Verdict.PROBLEM, str(error)))
    return _show(_this_host(arguments, general))


def _start_ranks(launcher: Launcher) -> int:
    """A launcher's exit status cannot be trusted, so the verdict is read from the report."""
    environment = {**os.environ, **launch.variables_for_ranks("doctor", is_relaunch=False)}
    command = launcher.command([sys.executable, "-m", "mpiseq", *sys.argv[1:]], environment)
    if "--quiet" in command:  # It would hide why Open MPI fails.
        command.remove("--quiet")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with child(command, env=environment, **pipes) as process:
        try:
            output, complaints = process.communicate(timeout=_SECONDS_TO_REPORT)
        except subprocess.TimeoutExpired as timeout:
            kill_descendants(process.pid)
            output, complaints = b"", timeout.stderr or b""
    report = output.decode(errors="replace")
    print(report, end="")
    if _HEALTHY not in report and _UNHEALTHY not in report:
        sys.stderr.buffer.write(complaints)
        raise ResourceError(
            f"{command[0]} did not get a report from {launcher.describe()}. Check that every host has "
            f"{shlex.quote(sys.executable)} and this folder, and that no firewall stands between the hosts."
        )
    return int(_UNHEALTHY in report)


def _be_a_rank(arguments: argparse.Namespace) -> int:
    try:
        world = World(_SECONDS_TO_REPORT)
    except MpiseqError as error:
        # The others end well, or the launcher would kill the first before it has spoken.
        is_first = library.launched_rank() == 0
        return _show(_this_host(arguments, [Finding("MPI", Verdict.PROBLEM, str(error))])) if is_first else 0
    status = 0
    try:
        is_leader = world.all_gather(world.host).index(world.host) == world.rank
        views = world.gather(RankView.here(arguments.out, arguments.scratch))
        tools = world.gather(_check_tools(arguments) if is_leader else [])
        folder = folders.nearest_existing(arguments.out)
        with contextlib.ExitStack() as marks:
            can_mark = world.is_root and views[0].out.is_writable and views[0].out.free
            mark = world.broadcast(lambda: marks.enter_context(folders.marked(folder)) if can_mark else None)
            sights = world.gather(mark is None or folders.comes_into_view(mark))
        if world.is_root:
            report = checks.check_hosts(views, arguments.threads, arguments.memory)
            for view, found in zip(views, tools, strict=True):
                report[view.host] += found
            fact = f"{' '.join(library.vendor())}; the launcher gives one world, of size {world.size}"
            general = [Finding("MPI", Verdict.OK, fact), *_compare_versions(tools)]
            if mark and len(report) > 1:
                blind = [view.host for view, sees in zip(views, sights, strict=True) if not sees]
                general.append(checks.check_sharing(folder, world.host, blind))
            status = _show({_ALL_HOSTS: general, **report})
        world.barrier()
    except Exception as error:  # An exception that left one rank would hang the others.
        explained = world.explain(error)
        print(f"{explained.trace * arguments.debug}mpiseq: error: {explained}", file=sys.stderr, flush=True)
        world.abort(explained.exit_status)
    world.settle(0)
    world.leave(status)


def _this_host(arguments: argparse.Namespace, general: list[Finding]) -> Report:
    view = RankView.here(arguments.out, arguments.scratch)
    found = checks.check_hosts([view], arguments.threads, arguments.memory)[view.host]
    return {view.host: [*general, *found, *_check_tools(arguments)]}


def _check_tools(arguments: argparse.Namespace) -> list[Finding]:
    aligner = arguments.aligner or (None if arguments.blast else DEFAULT_ALIGNER)
    return list(
        check_tools({f"--aligner {aligner}", f"--caller {arguments.caller}", "--blast" * arguments.blast})
    )


def _compare_versions(tools: list[list[Finding]]) -> list[Finding]:
    versions: dict[str, set[str]] = {}
    for finding in (finding for found in tools for finding in found if finding.verdict is Verdict.OK):
        versions.setdefault(finding.topic, set()).add(finding.fact)
    remedy = "Install the same on every host, or the result depends on which rank does which task."
    return [
        Finding(topic, Verdict.WARNING, "the hosts have different versions", remedy)
        for topic, facts in versions.items()
        if len(facts) > 1
    ]


def _has_problem(report: Report) -> bool:
    return any(finding.verdict is Verdict.PROBLEM for found in report.values() for finding in found)


def _show(report: Report) -> int:
    for host, findings in report.items():
        print(host)
        for topic, verdict, fact, remedy in findings:
            print(f"  {verdict.value:<9}{topic:<15}{fact}")
            if remedy:
                print(f"{'':26}{remedy}")
    print(_UNHEALTHY if _has_problem(report) else _HEALTHY, flush=True)
    return int(_has_problem(report))
