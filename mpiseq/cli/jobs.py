"""The options that every job takes, and the way that every job starts."""

import argparse
import contextlib
import os
import socket
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

from mpiseq.cli.config.settings import Settings
from mpiseq.cli.parsing import add_options, group_of
from mpiseq.engine.driver import Driver
from mpiseq.engine.options import FAILURES, RESOURCES, JobOptions
from mpiseq.engine.runner import run_job
from mpiseq.engine.world import World
from mpiseq.errors import UsageError
from mpiseq.launch.hosts import is_this_host, parse_hosts, read_hostfile
from mpiseq.launch.launchers import Launcher
from mpiseq.launch.supervisor import Supervision, supervise
from mpiseq.options import Chosen, values
from mpiseq.pipelines import closing
from mpiseq.system import folders, launch


def add_resource_arguments(parser: argparse.ArgumentParser) -> None:
    group = group_of(parser, RESOURCES)
    group.add_argument(
        "-n", "--ranks", type=values.at_least(1), help="start this many ranks; leave out under mpirun or srun"
    )
    hosts = group.add_mutually_exclusive_group()
    hosts.add_argument("--hosts", metavar="A,B,...", help="spread the ranks of -n over these hosts")
    hosts.add_argument(
        "--hostfile", type=values.small_file, metavar="FILE", help="the same, with a host on each line"
    )


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    add_resource_arguments(parser)
    add_options(parser, JobOptions)
    group_of(parser, FAILURES).add_argument(
        "--relaunches",
        type=values.at_least(0),
        default=5,
        metavar="N",
        help="how often -n starts again after losing a rank (default: %(default)s)",
    )


def start(arguments: argparse.Namespace, workflow: Callable[[Chosen, Driver], None]) -> int:
    """Start the ranks if `-n` asks for that, or else be one of them."""
    report_failure = partial(closing.report_failure, arguments.out)
    if launcher := launcher_for(arguments):
        with contextlib.ExitStack() as marks:
            if launcher.hosts and not any(map(is_this_host, launcher.hosts)):
                # This host follows the job through OUT, so it must share that too.
                arguments.out.mkdir(parents=True, exist_ok=True)
                os.environ[folders.STARTER_MARK] = marks.enter_context(folders.marked(arguments.out)).name
            return supervise(
                launcher, sys.argv[1:], values.from_arguments(Supervision, arguments), report_failure
            )

    def work(driver: Driver) -> None:
        if not arguments.settings.is_inherited:
            _check_same_settings(arguments.settings, driver.job.world)
        workflow(arguments.chosen, driver)

    run_job(arguments.out, arguments.chosen[JobOptions], work, report_failure, arguments.debug)


def _check_same_settings(settings: Settings, world: World) -> None:
    """Under the user's own launcher, each rank has read the files for itself."""
    own = {key: setting.words for key, setting in settings.taken.items()}
    firsts = world.broadcast(lambda: own)
    if differing := sorted(key for key in own | firsts if own.get(key) != firsts.get(key)):
        raise UsageError(
            f"the files of options on {socket.gethostname()} differ from the first rank's, in {', '.join(differing)}. "
            "Start the job with -n, or give --no-defaults and a --config file that all hosts see."
        )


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
    given = (value if isinstance(value, list) else [value] for value in vars(arguments).values())
    paths = [value for value in chain.from_iterable(given) if isinstance(value, Path)]
    if any(path.is_relative_to("/proc/self/fd") for path in paths) and not any(map(is_this_host, slots)):
        raise UsageError("a pipe can be read only on this host. Add it to the hosts, or give a file.")
    # Launchers wait for minutes on a host that is down.
    return launcher.on_reachable_hosts()
