"""Decompressing one input file: with one thread, or with several if it is gzip and rapidgzip is installed."""

import contextlib
import gzip
import importlib.util
import io
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from isal import isal_zlib
from xopen import xopen

from mpiseq.errors import ResourceError
from mpiseq.formats.sheet.samples import Lane
from mpiseq.storage.urls import Location
from mpiseq.system.children import child
from mpiseq.system.resources import own_cores

_GZIP_MAGIC = b"\x1f\x8b"
# A thread that starts in the middle of a stream has to decode twice, without ISA-L's speed.
_PARALLEL_THREADS_PER_SERIAL = 3
_MOST_THREADS = 16
_SAMPLE_BYTES = 1 << 18
_PIPE_BYTES = 1 << 20
# rapidgzip 0.16 reports success for a file that is cut inside a deflate block. So it gets one more gzip member,
# which comes out only if the last one was whole. To the FASTQ reader, this is a blank line.
_END_MARK = b"\n" + b" \t" * 64
# Its Python class keeps an index that grows with the file. Its program does not.
_RAPIDGZIP = [sys.executable, "-c", "import rapidgzip, sys; sys.exit(rapidgzip.cli())"]


def inflating_threads(lane: Lane, demand: float) -> int:
    """For each of the lane's files, to give `demand` times what one thread can."""
    threads = min(
        math.ceil(demand * _PARALLEL_THREADS_PER_SERIAL), own_cores() // len(lane.files), _MOST_THREADS
    )
    is_faster = demand > 1 and threads > _PARALLEL_THREADS_PER_SERIAL
    return threads if is_faster and importlib.util.find_spec("rapidgzip") else 1


class Inflated(NamedTuple):
    text: io.BufferedIOBase
    position: Callable[[int], int]
    """About how many of the file's bytes are used up, given how many of the text's are."""


@contextlib.contextmanager
def inflated(path: Location, raw: io.BufferedReader, threads: int) -> Iterator[Inflated]:
    """The text of `raw`, which is `path` just opened. Damage may show only on leaving the context."""
    is_file = isinstance(path, Path) and path.is_file()
    start = os.pread(raw.fileno(), _SAMPLE_BYTES, 0) if is_file and threads > 1 else b""
    if start.startswith(_GZIP_MAGIC):
        sample = isal_zlib.decompressobj(16 + isal_zlib.MAX_WBITS)
        expansion = max(1, len(sample.decompress(start)) / (len(start) - len(sample.unused_data)))
        size = os.fstat(raw.fileno()).st_size
        with _in_parallel(raw, threads) as text:
            yield Inflated(cast(io.BufferedIOBase, text), lambda done: min(size, int(done / expansion)))
    else:
        is_pipe = isinstance(path, Path) and not is_file
        with xopen(raw, "rb", threads=0) as text:
            yield Inflated(cast(io.BufferedIOBase, text), lambda _: 0 if is_pipe else raw.tell())


class _Text(io.RawIOBase):
    """Remembers how it ends."""

    def __init__(self, source: io.BufferedReader) -> None:
        self._source = source
        self.tail = b""

    def readinto(self, buffer: Any) -> int:
        size = self._source.readinto(buffer)
        self.tail = (self.tail + bytes(memoryview(buffer)[:size][-len(_END_MARK) :]))[-len(_END_MARK) :]
        return size


@contextlib.contextmanager
def _in_parallel(raw: io.BufferedReader, threads: int) -> Iterator[_Text]:
    command = [*_RAPIDGZIP, "-d", "-c", "--verify", "--chunk-size", "1024", "-P", str(threads)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pipesize": _PIPE_BYTES}
    with (
        tempfile.TemporaryFile() as log,
        ThreadPoolExecutor(1, "feed") as feeder,
        child(command, stderr=log, **pipes) as process,
    ):
        assert process.stdin
        feeding = feeder.submit(_feed, raw, process.stdin)
        process.stdin = None  # The feeder closes it.
        text = _Text(cast(io.BufferedReader, process.stdout))
        yield text
        if process.wait() == -signal.SIGKILL:
            raise ResourceError(f"rapidgzip was killed while reading {raw.name}, perhaps for lack of memory.")
        feeding.result()
        if process.returncode or text.tail != _END_MARK:
            log.seek(0)
            said = log.read().decode(errors="replace").strip().splitlines()
            raise EOFError(f"rapidgzip: {said[-1] if said else 'the stream has no proper end'}")


def _feed(raw: io.BufferedReader, pipe: IO[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), pipe:
        while data := raw.read(_PIPE_BYTES):
            pipe.write(data)
        pipe.write(gzip.compress(_END_MARK))
