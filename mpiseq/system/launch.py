"""What the process that `-n` was given to tells its ranks. They get the same arguments, and start no more."""

import os
import re
import secrets
import signal
import sys
import tempfile
import time
from pathlib import Path

from mpiseq.errors import InputError

_STARTER = "MPISEQ_STARTER"
_STARTERS_HOST = "MPISEQ_STARTERS_HOST"
_LAUNCH = "MPISEQ_LAUNCH"
COMMAND = "MPISEQ_COMMAND"
"""The same in all launches of one command. A batch script sets it, to cover its requeues too."""
_RELAUNCH = "MPISEQ_RELAUNCH"
_TERMINAL = "MPISEQ_TERMINAL"
_BEGAN = "MPISEQ_LAUNCH_BEGAN"
_MOST_BYTES_KEPT = 1 << 30


def stop_signals() -> list[signal.Signals]:
    """Those that stop a job in good order. Under nohup, the terminal's closing is none."""
    is_detached = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, *([] if is_detached else [signal.SIGHUP])]


def variables_for_ranks(launch: str, is_relaunch: bool) -> dict[str, str]:
    terminal = os.ttyname(sys.stderr.fileno()) if sys.stderr.isatty() else ""
    return {
        _STARTER: str(os.getpid()),
        _STARTERS_HOST: os.uname().nodename,
        COMMAND: os.environ.setdefault(COMMAND, launch),
        _LAUNCH: launch,
        _RELAUNCH: "1" * is_relaunch,
        _TERMINAL: terminal,
        _BEGAN: str(time.time() if is_relaunch else _process_start()),
    }


def began() -> float:
    """When the command was given or, after a lost launch, when the ranks were started again."""
    return float(os.environ.get(_BEGAN) or _process_start())


def _process_start() -> float:
    ticks_after_boot = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks_after_boot / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def is_rank() -> bool:
    return _STARTER in os.environ


def is_relaunch() -> bool:
    """Whether the same command has already begun its work in OUT."""
    return bool(os.environ.get(_RELAUNCH))


def command_name() -> str:
    return os.environ.get(COMMAND) or secrets.token_hex(4)


def launch_name() -> str:
    return os.environ.get(_LAUNCH) or secrets.token_hex(4)


def terminal() -> str:
    """For rank 0's progress bars, since a launcher hides it behind pipes. Empty if there is none."""
    return os.environ[_TERMINAL] if starter_here() else ""


def starter_here() -> int | None:
    """The process that `-n` was given to, if it is on this host."""
    return int(os.environ[_STARTER]) if os.environ.get(_STARTERS_HOST) == os.uname().nodename else None


def reachable_path(path: Path) -> Path:
    """Launchers do not pass on `<(...)` or standard input, so ranks open those of the starting process."""
    text = "/dev/fd/0" if str(path) in ("-", "/dev/stdin") else str(path)
    if descriptor := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", text):
        return Path("/proc", os.environ.get(_STARTER, "self"), "fd", descriptor[1])
    return path


def keep_if_piped(path: Path) -> None:
    """Put a copy in the place of this process's pipe, so that any rank or launch can read it from the start."""
    if path.parent != Path("/proc/self/fd") or not path.is_fifo():
        return
    with open(int(path.name), "rb", closefd=False) as pipe, tempfile.TemporaryFile() as copy:
        while block := pipe.read(1 << 20):
            copy.write(block)
            if copy.tell() > _MOST_BYTES_KEPT:
                raise InputError(f"the pipe {path} holds over {_MOST_BYTES_KEPT >> 30} GiB. Give a file.")
        copy.flush()
        os.dup2(copy.fileno(), pipe.fileno())
