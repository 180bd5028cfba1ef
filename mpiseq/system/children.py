"""Child processes that die with their rank."""

import contextlib
import functools
import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from mpiseq.errors import DiskFull, MpiseqError, ResourceError, ToolError
from mpiseq.system.folders import matching
from mpiseq.system.resources import out_of_memory_kills
from mpiseq.system.stragglers import Stragglers

_STDERR_TAIL_BYTES = 2000
# Each line lists the process groups that are running. The input ends when this process does, however that happens.
_WATCHDOG = """
trap '' HUP INT TERM USR1
while read -r line; do groups=$line; done
[ -z "$groups" ] || kill -s KILL -- $groups
"""

_OUT_OF_MEMORY = re.compile(
    r"out of memory|cannot allocate memory|fail(ed)? to allocate|bad_alloc|MemoryError", re.IGNORECASE
)
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")

# Each with the thread that started it.
_running: dict[subprocess.Popen[bytes], int] = {}
_running_lock = threading.Lock()
_kills_at_start = out_of_memory_kills()


@contextlib.contextmanager
def child(
    command: Sequence[str | Path], output: Path | None = None, /, **popen_options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a program for the length of a `with` block, without a shell.

    It cannot outlive its rank. It has its own session, so signals meant for the launcher's process group do not
    reach it. Give no `preexec_fn`: that takes a real fork(), on which libfabric's EFA provider aborts.

    With the `output` of a user's command, the block ends only once nothing that it started writes that file.
    """
    with contextlib.ExitStack() as stack:
        if stragglers := output and stack.enter_context(contextlib.closing(Stragglers(output))):
            popen_options["pass_fds"] = [stragglers.inherited]
        process = stack.enter_context(_watched(command, popen_options))
        yield process
        if stragglers:
            stragglers.wait(process)


@contextlib.contextmanager
def _watched(command: Sequence[str | Path], options: dict[str, Any]) -> Iterator[subprocess.Popen[bytes]]:
    with _running_lock:
        _watchdog()
    try:
        process = subprocess.Popen(command, start_new_session=True, **options)
    except (FileNotFoundError, PermissionError) as error:
        raise ResourceError(f"cannot run {command[0]}: {error.strerror}") from error
    with _running_lock:
        _running[process] = threading.get_ident()
        _tell_watchdog()
    try:
        with process:
            try:
                yield process
            finally:
                _kill(process)
    finally:
        with _running_lock:
            del _running[process]
            _tell_watchdog()


@functools.cache
def _watchdog() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )


def _tell_watchdog() -> None:
    pipe = _watchdog().stdin
    assert pipe
    with contextlib.suppress(BrokenPipeError):  # It is being killed along with the job.
        pipe.write(" ".join(f"-{process.pid}" for process in _running).encode() + b"\n")


def cpu_seconds() -> float:
    """Of this process and its children, ended or running."""
    ticks = 0
    with _running_lock:
        running = [process.pid for process in _running if process.returncode is None]
    for pid in running:
        with contextlib.suppress(OSError):  # It has just ended.
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:15]))
    times = os.times()
    return (
        time.process_time() + times.children_user + times.children_system + ticks / os.sysconf("SC_CLK_TCK")
    )


def run_tool(
    command: Sequence[str | Path], stdin: bytes = b"", output: Path | None = None, **popen_options: Any
) -> bytes:
    """Run a program to its end and return its standard output. A failure raises ToolError."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **popen_options}
    with tempfile.TemporaryFile() as stderr:
        with child(command, output, stderr=stderr, **options) as process:
            said, _ = process.communicate(stdin)
        if process.returncode:
            raise tool_failure(command, process.returncode, stderr)
    return said


def tool_failure(command: Sequence[str | Path], status: int, stderr: IO[bytes]) -> MpiseqError:
    """The error for a program that ended badly: its command, and the end of what it said.

    It is a ToolError, and so worth a retry, unless memory or disk ran out.
    """
    ending = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
    stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _STDERR_TAIL_BYTES))
    last_lines = stderr.read().decode(errors="replace").splitlines()[-10:]
    message = "\n  ".join([f"`{shlex.join(map(str, command))}` {ending}", *last_lines])
    if any(map(_OUT_OF_MEMORY.search, last_lines)) or (
        status == -signal.SIGKILL and out_of_memory_kills() > _kills_at_start
    ):
        return ResourceError(f"out of memory: {message}\nRun fewer ranks or threads, or ask for more memory.")
    if any(map(_DISK_FULL.search, last_lines)):
        return DiskFull(message)
    return ToolError(message)


def kill_children_of(thread: int) -> None:
    with _running_lock:
        for process, starter in _running.items():
            if starter == thread:
                _kill_unfinished(process)


def kill_descendants(pid: int) -> None:
    """Deepest first, because a launcher's ranks are in process groups of their own."""
    for listing in matching(Path(f"/proc/{pid}/task"), "*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for descendant in map(int, listing.read_text().split()):
                kill_descendants(descendant)
                with contextlib.suppress(ProcessLookupError):
                    os.kill(descendant, signal.SIGKILL)


def kill_all() -> None:
    with _running_lock:
        for process in _running:
            _kill_unfinished(process)


def _kill_unfinished(process: subprocess.Popen[bytes]) -> None:
    if process.returncode == 0:  # What it left running may not have finished its output.
        process.returncode = -signal.SIGKILL
    _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
