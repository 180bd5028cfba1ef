"""Messages must never end a job: not when nobody reads them, the terminal has gone or the log's disk is full."""

import contextlib
import io
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TextIO

# A process that a lost launch left behind may keep the pipe open.
_SECONDS_TO_DRAIN = 2.0


class _Forgiving(io.FileIO):
    forgiven: type[OSError]

    def write(self, data: Any, /) -> int:
        try:
            while (count := super().write(data)) is None:  # Another program has made it non-blocking.
                select.select([], [self], [])
        except self.forgiven:
            return len(data)
        return count


def forgiving(descriptor: int, forgiven: type[OSError] = OSError) -> TextIO:
    """Text that cannot be written to it is dropped."""
    file = _Forgiving(descriptor, "w", closefd=False)
    file.forgiven = forgiven
    return io.TextIOWrapper(io.BufferedWriter(file), errors="backslashreplace", line_buffering=True)


def secure_standard_streams() -> None:
    """A closed one gets /dev/null, or the first file to be opened would take its place."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = forgiving(
        1, BrokenPipeError
    )  # What is printed there is a result, unless its reader has left.
    sys.stderr = forgiving(2)


@contextlib.contextmanager
def relayed(descriptor: int, on_line: Callable[[bytes], None] = lambda _: None) -> Iterator[int]:
    """A pipe that leads to `descriptor`, for a child that would die of a failed write."""
    source, inlet = os.pipe()

    def relay() -> None:
        with open(source, "rb") as lines, forgiving(descriptor) as target:
            for line in lines:
                on_line(line)
                target.buffer.write(line)
                target.flush()

    thread = threading.Thread(target=relay, name="relay", daemon=True)
    thread.start()
    try:
        yield inlet
    finally:
        os.close(inlet)
        thread.join(_SECONDS_TO_DRAIN)
