"""Text files that people write."""

import contextlib
import io
import logging
import lzma
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Final

from isal.igzip_lib import IsalError
from xopen import xopen

from mpiseq.errors import InputError
from mpiseq.storage import remote
from mpiseq.storage.urls import Location

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

READ_ERRORS: Final[tuple[Any, ...]] = EOFError, OSError, IsalError, zlib.error, lzma.LZMAError, ZstdError
"""What reading a file through `xopen` can raise."""

_LONGEST_LINE = 1 << 20
_SMALL_FILE, _SMALL_FILE_LINES = 32 << 20, 1_000_000
_LARGE_FILE, _LARGE_FILE_LINES = 2 << 30, 20_000_000


@contextlib.contextmanager
def explaining_read_errors(path: Location) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} starts as {error.encoding.upper()} text, but goes on in another encoding. Save it again as UTF-8."
        ) from None
    except READ_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read {path}: {error.strerror}.") from error
        raise InputError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from error


@contextlib.contextmanager
def decompressed(location: Location) -> Iterator[IO[bytes]]:
    with (
        explaining_read_errors(location),
        remote.open_input(location) as raw,
        xopen(raw, "rb", threads=0) as file,
    ):
        yield file


def folder_of(path: Path) -> Path:
    """Where the relative paths in a file start. For a pipe, that is the working folder."""
    return Path.cwd() if path.is_relative_to("/proc") else path.absolute().parent


def read_lines(path: Path) -> list[str]:
    """The lines of a small file, plain or compressed, each ending in a bare newline except perhaps the last."""
    return list(stream_lines(path, _SMALL_FILE_LINES, _SMALL_FILE))


def stream_lines(
    path: Path, most_lines: int = _LARGE_FILE_LINES, most_characters: int = _LARGE_FILE
) -> Iterator[str]:
    """The same one by one, so that a large file of another kind can be refused by its first lines."""
    characters = 0
    with explaining_read_errors(path), path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
        text = _as_text(path, io.BufferedReader(file, _SMALL_FILE))  # type: ignore[arg-type]
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE + 1), ""), 1):
            characters += len(line)
            if "\0" in line:
                raise InputError(f"{path} is not plain text. If it is the right file, save it as UTF-8 text.")
            if len(line) > _LONGEST_LINE:
                raise InputError(f"{path}, line {number} is longer than 1 MiB. Is it the right file?")
            if number > most_lines or characters > most_characters:
                raise InputError(
                    f"{path} has more than {most_lines:,} lines or {most_characters >> 20:,} MiB of text. "
                    "Is it the right file?"
                )
            yield line.removeprefix("\ufeff")


def _as_text(path: Path, file: io.BufferedReader) -> io.TextIOWrapper:
    from bs4 import UnicodeDammit  # Slow to import, and most ranks read no such file.

    logging.getLogger("bs4").setLevel(logging.ERROR)  # It warns of an empty file.
    start = file.peek()
    if len(start) == _SMALL_FILE:
        start = start[: (start.rfind(b"\n") + 1) // 2 * 2 or None]  # Not in the middle of a character.
    # A byte-order mark comes first. Latin-1 fits any bytes, so nothing is ever guessed.
    found = UnicodeDammit(start, user_encodings=["utf-8", "windows-1252", "latin-1"])
    if found.detector.sniffed_encoding not in (None, found.original_encoding):
        raise InputError(f"{path} has bytes that contradict its byte-order mark. Save it again as UTF-8.")
    return io.TextIOWrapper(file, found.original_encoding)
