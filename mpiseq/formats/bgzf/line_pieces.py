"""Cutting a large text file into pieces of whole lines, which different ranks can read."""

import codecs
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from isal import isal_zlib
from xopen import xopen

from mpiseq.errors import InputError
from mpiseq.formats import bgzf
from mpiseq.formats.text import explaining_read_errors
from mpiseq.system import traffic

LONGEST_LINE = 32 << 20

_BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)
_BGZF_HEADER_BYTES = 18
_LARGEST_BLOCK = 1 << 16
_BATCH_BYTES = 1 << 20


class ByteRange(NamedTuple):
    """A part of a plain file, or the BGZF blocks that start in a part of a file.

    It owns the lines that follow its newlines, and the first range also owns the first line.
    """

    path: Path
    is_bgzf: bool
    start: int
    stop: int

    def batches(self) -> Iterator[bytes]:
        """Its lines, about a megabyte at a time."""
        with explaining_read_errors(self.path), traffic.reader(self.path, traffic.INPUT_READ) as file:
            blocks = self._bgzf_blocks(file) if self.is_bgzf else self._plain_blocks(file)
            batch: list[bytes] = []
            size = line_size = 0
            has_begun = self.start == 0
            for offset, text in blocks:
                if offset >= self.stop and not has_begun:
                    return
                line_end = text.find(b"\n") + 1
                check_line(self.path, line_size + (line_end or len(text)))
                line_size = len(text) - text.rfind(b"\n") - 1 + (0 if line_end else line_size)
                if offset >= self.stop and line_end:
                    batch.append(text[: text.index(b"\n")])
                    break
                if not has_begun:
                    _, newline, text = text.partition(b"\n")
                    has_begun = bool(newline)
                size += len(text)
                if size >= _BATCH_BYTES and b"\n" in text:
                    lines, _, text = text.rpartition(b"\n")
                    yield b"".join([*batch, lines])
                    batch, size = [], len(text)
                batch.append(text)
            yield b"".join(batch)

    def _plain_blocks(self, file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
        offset = file.seek(self.start)
        while text := file.read(min(_LARGEST_BLOCK, self.stop - offset if offset < self.stop else 1024)):
            yield offset, text
            offset += len(text)

    def _bgzf_blocks(self, file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
        # The range before reads on into this one, so a damaged header that the search passes is noticed there.
        file.seek(self.start)
        first = _BGZF_HEADER.search(file.read(_LARGEST_BLOCK + _BGZF_HEADER_BYTES))
        if not first:
            return
        offset = file.seek(self.start + first.start())
        while header := file.read(_BGZF_HEADER_BYTES):
            found = _BGZF_HEADER.fullmatch(header)
            size = int.from_bytes(found[1], "little") + 1 if found else 0
            if size < len(bgzf.EOF):
                raise EOFError(f"no bgzip block starts at byte {offset}")
            yield offset, isal_zlib.decompress(header + file.read(size - len(header)), 31, _LARGEST_BLOCK)
            offset += size


def check_line(path: Path, size: int) -> None:
    if size > LONGEST_LINE:
        raise InputError(
            f"{path} has a line of over {LONGEST_LINE >> 20} MiB. If that holds genotypes, drop them with "
            "`bcftools view -G`."
        )


def byte_ranges(path: Path, text_bytes: int) -> list[ByteRange] | None:
    """Ranges of about so much text, or None if the file can only be read from its start."""
    with explaining_read_errors(path), path.open("rb") as file:
        if bgzf.lacks_end(path):
            raise EOFError("bgzip's end-of-file block is missing")
        start = file.read(_BGZF_HEADER_BYTES)
        size = path.stat().st_size
    is_bgzf = bool(_BGZF_HEADER.fullmatch(start))
    if not is_bgzf and not start.removeprefix(codecs.BOM_UTF8).startswith(b"#"):
        return None
    step = text_bytes // 4 if is_bgzf else text_bytes
    return [ByteRange(path, is_bgzf, offset, min(offset + step, size)) for offset in range(0, size, step)]


def stream_pieces(path: Path, text_bytes: int) -> Generator[tuple[bytes, int], None, None]:
    """Pieces of about so much text, each with the number of the file's bytes that it took."""
    with (
        explaining_read_errors(path),
        traffic.reader(path, traffic.INPUT_READ) as raw,
        xopen(raw, "rb", threads=0) as file,
    ):
        offset = 0
        while text := file.read(text_bytes):
            rest = file.readline(LONGEST_LINE + 1)
            check_line(path, len(text) - text.rfind(b"\n") - 1 + len(rest))
            taken = raw.tell() - offset
            offset += taken
            yield text + rest, taken
