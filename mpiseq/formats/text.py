"""Small text files that people write."""

import contextlib
import lzma
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from isal.igzip_lib import IsalError
from xopen import xopen

from mpiseq.errors import InputError
from mpiseq.storage.urls import Location

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

READ_ERRORS: Final[tuple[Any, ...]] = EOFError, OSError, IsalError, zlib.error, lzma.LZMAError, ZstdError
"""What reading a file through `xopen` can raise."""


@contextlib.contextmanager
def explaining_read_errors(path: Location) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read {path}: {error.strerror}.") from error
        raise InputError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from error


def read_lines(path: Path) -> list[str]:
    """The lines of a plain or compressed file, each ending in a bare newline except perhaps the last."""
    try:
        with (
            explaining_read_errors(path),
            path.open("rb") as raw,
            xopen(raw, "rt", encoding="utf-8-sig", threads=0) as file,
        ):
            return file.readlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text, encoded as UTF-8.") from None
