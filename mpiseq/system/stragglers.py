"""Processes that a command leaves running, as `tool > >(gzip > out)` does. They may still be writing its output."""

import contextlib
import os
import select
import subprocess
import sys
import time
from pathlib import Path

SECONDS_TO_OPEN = 10.0
_SECONDS_BETWEEN_LOOKS = 0.02


class Stragglers:
    def __init__(self, output: Path) -> None:
        self._output = output
        self._watched, self.inherited = os.pipe()
        """For the command. Even a process that leaves its group keeps this open."""
        self._open = [self._watched, self.inherited]

    def wait(self, command: subprocess.Popen[bytes]) -> None:
        """Once the command has ended well: until they end, or none has had to do with the output for a while."""
        os.close(self._open.pop())
        deadline = time.monotonic() + SECONDS_TO_OPEN
        while command.returncode == 0 and self._are_left(command.pid):
            if time.monotonic() > deadline:
                if not (writers := _writers_of(self._output)):
                    print(f"{self._output.name}: ending what its command left running", file=sys.stderr)
                    return
                print(
                    f"{self._output.name}: waiting for process {writers[0]}, which may write it",
                    file=sys.stderr,
                )
                deadline = time.monotonic() + SECONDS_TO_OPEN
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def close(self) -> None:
        while self._open:
            os.close(self._open.pop())

    def _are_left(self, group: int) -> bool:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, 0)
            return True
        poller = select.poll()
        poller.register(self._watched)
        return not poller.poll(0)


def writes_to(process: Path, path: Path) -> bool:
    """Whether a process, given by its folder in /proc, has a file open for writing."""
    name = os.path.realpath(path)  # By name, since looking at all its files could hang on a dead mount.
    with contextlib.suppress(OSError):
        for descriptor in (process / "fd").iterdir():
            with contextlib.suppress(OSError):
                if str(descriptor.readlink()) == name and descriptor.lstat().st_mode & 0o200:
                    return True
    return False


def _writers_of(path: Path) -> list[str]:
    """The other processes that have a file open for writing, or among their arguments."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if writes_to(process, path) or os.fsencode(path) in (process / "cmdline").read_bytes():
                found.append(process.name)
    return [number for number in found if number != str(os.getpid())]
