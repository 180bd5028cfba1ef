"""The options that every job takes, and the way that every job starts."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mpiseq.errors import UsageError
from mpiseq.launch.hosts import is_this_host, parse_hosts, read_hostfile
from mpiseq.launch.launchers import Launcher
from mpiseq.launch.supervisor import Supervision, supervise
from mpiseq.options import values
from mpiseq.system import folders, launch

if TYPE_CHECKING:
    from mpiseq.engine.job import Job


def add_resource_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "resources", "These never change the result, and may differ on resuming."
    )
    group.add_argument(
        "-n", "--ranks", type=values.at_least(1), help="start this many ranks; leave out under mpirun or srun"
    )
    hosts = group.add_mutually_exclusive_group()
    hosts.add_argument("--hosts", metavar="A,B,...", help="spread the ranks of -n over these hosts")
    hosts.add_argument("--hostfile", type=Path, metavar="FILE", help="the same, with a host on each line")
    group.add_argument(
        "--threads", type=values.at_least(1), metavar="N", help="per rank (default: its share of the cores)"
    )
    group.add_argument(
        "--memory",
        type=values.memory_size,
        metavar="SIZE",
        help="per rank, without the index; from 256M per thread (default: half its share of the job's limit)",
    )
    group.add_argument(
        "--scratch", type=Path, metavar="DIR", help="a node-local folder for temporary files and index copies"
    )


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    add_resource_arguments(parser)
    group = parser.add_argument_group("failures")
    group.add_argument(
        "--retries",
        type=values.at_least(0),
        default=3,
        metavar="N",
        help="of a failed task (default: %(default)s)",
    )
    group.add_argument(
        "--task-timeout", type=values.seconds, metavar="TIME", help="a task that takes longer has failed"
    )
    group.add_argument(
        "--heartbeat-timeout",
        type=values.seconds,
        default="120",
        metavar="TIME",
        help="a rank that is silent for longer is lost (default: %(default)s s)",
    )
    group.add_argument(
        "--relaunches",
        type=values.at_least(0),
        default=5,
        metavar="N",
        help="how often -n starts again after losing a rank (default: %(default)s)",
    )
    group.add_argument("--restart", action="store_true", help="discard the work and the outputs in OUT")


def start(arguments: argparse.Namespace, workflow: Callable[[Job], None]) -> int:
    """Start the ranks if `-n` asks for that, or else be one of them."""
    if launcher := launcher_for(arguments):
        with contextlib.ExitStack() as marks:
            if launcher.hosts and not any(map(is_this_host, launcher.hosts)):
                # This host follows the job through OUT, so it must share that too.
                arguments.out.mkdir(parents=True, exist_ok=True)
                os.environ[folders.STARTER_MARK] = marks.enter_context(folders.marked(arguments.out)).name
            return supervise(launcher, sys.argv[1:], values.from_arguments(Supervision, arguments))

    from mpiseq.engine.job import JobOptions
    from mpiseq.engine.runner import run_job

    run_job(values.from_arguments(JobOptions, arguments), workflow)


def launcher_for(arguments: argparse.Namespace) -> Launcher | None:
    """None if this process is a rank itself."""
    if launch.is_rank():
        return None
    slots = {}
    if arguments.hostfile:
        slots = read_hostfile(arguments.hostfile)
    elif arguments.hosts is not None:
        slots = parse_hosts(arguments.hosts.split(","), "--hosts")
    if not arguments.ranks:
        if slots:
            raise UsageError("--hosts and --hostfile need -n, the number of ranks on all hosts together.")
        return None
    launcher = Launcher.choose(arguments.ranks, slots)
    if not slots:
        return launcher
    paths = [value for value in vars(arguments).values() if isinstance(value, Path)]
    if any(path.is_relative_to("/proc/self/fd") for path in paths) and not any(map(is_this_host, slots)):
        raise UsageError("a pipe can be read only on this host. Add it to the hosts, or give a file.")
    # Launchers wait for minutes on a host that is down.
    return launcher.on_reachable_hosts()
