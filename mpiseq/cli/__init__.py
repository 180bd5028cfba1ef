"""The command line."""

import argparse
import gc
import importlib
import os
import pkgutil
import sys
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from mpiseq import __version__
from mpiseq.cli import commands
from mpiseq.cli.parsing import StoreOnce, chosen_in
from mpiseq.engine.library import launched_rank
from mpiseq.errors import MpiseqError, Stopped, UsageError
from mpiseq.storage.urls import redact
from mpiseq.system import streams

_COMMANDS = tuple(module.name for module in pkgutil.iter_modules(commands.__path__))
_SECONDS_FOR_THE_FIRST_TO_SPEAK = 2
_NEVER_LAUNCHED = ("delete", "index", "split", "status", "submit")
_TAKE_OPTIONS = ("--aligner-args", "--caller-args", "--command", "--options", "--sbatch")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **details: Any) -> None:
        super().__init__(**details)
        self.register("action", None, StoreOnce)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{redact(message)}. See `{self.prog} --help`.")


def main() -> NoReturn:
    streams.secure_standard_streams()
    # No rank multiplies matrices, and a pool of threads per rank only slows the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("UCX_DEBUG_SIGNO", "0")  # Or MPI's network library takes SIGHUP for itself.
    debug = "--debug" in sys.argv
    try:
        gc.disable()  # Importing the command leaves nothing to collect.
        arguments = parse_arguments(sys.argv[1:])
        gc.freeze()  # Nor need any later collection go through its modules.
        gc.enable()
        sys.exit(arguments.main(arguments))
    except KeyboardInterrupt:
        sys.exit(Stopped.exit_status)
    except (MpiseqError, OSError) as error:
        if debug:
            raise
        _fail(error)


def parse_arguments(words: list[str]) -> argparse.Namespace:
    # Importing the other commands would slow the start of every rank.
    named = [name for name in _COMMANDS if name in words[:1]]
    arguments = build_parser(named or _COMMANDS).parse_args(_join_passed_options(words))
    if arguments.check:
        arguments.check(arguments)
    arguments.chosen = chosen_in(arguments)
    return arguments


def build_parser(names: Sequence[str] = _COMMANDS) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="mpiseq", description="From FASTQ to variants in one MPI program.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"mpiseq {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", dest="command_name", required=True)
    for name in names:
        module = importlib.import_module(f"{commands.__name__}.{name}")
        summary = str(module.__doc__).splitlines()[0]
        command = subparsers.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False)
        command.set_defaults(kinds=[])
        module.add_arguments(command)
        command.add_argument("--debug", action="store_true", help="show the traceback of an error")
        command.set_defaults(main=module.main, check=getattr(module, "check", None))
    return parser


def _join_passed_options(words: list[str]) -> list[str]:
    """argparse would take the `-Y` of `--aligner-args -Y` for an option of ours."""
    rest = iter(words)
    return [f"{word}={next(rest, '')}" if word in _TAKE_OPTIONS else word for word in rest]


def _fail(error: MpiseqError | OSError) -> NoReturn:
    """Every rank meets such an error alike, so only the first tells of it. A command without ranks always does."""
    if launched_rank() == 0 or (sys.argv[1:] and sys.argv[1] in _NEVER_LAUNCHED):
        print(f"mpiseq: error: {error}", file=sys.stderr)
    else:
        time.sleep(_SECONDS_FOR_THE_FIRST_TO_SPEAK)  # A launcher kills the others when one fails.
    sys.exit(error.exit_status if isinstance(error, MpiseqError) else 1)
