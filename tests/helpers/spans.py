"""Shared reading within one process, and gzip files with every kind of block."""

import os
import pickle
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

from mpiseq.formats.fastq.holder import Holder
from mpiseq.formats.fastq.scattered import ScatteredChunk
from mpiseq.formats.fastq.shared import Team, shared_chunks
from mpiseq.formats.fastq.span_order import SpanLimits
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.samples import Lane, ReadGroup

ROUNDS = int(os.environ.get("MPISEQ_TEST_FUZZING", "1"))
"""How many times as many seeds the tests take."""

_THREADS = ThreadPoolExecutor(3)


class Ranks:
    """Threads stand for three ranks. What passes between them is pickled."""

    def __init__(self, span_bytes, text_bytes=1 << 20, ahead=4):
        self.holders = [Holder() for _ in range(3)]
        self.team = Team(range(3), SpanLimits(ahead, span_bytes, text_bytes))
        self.calls, self.log, self.most_text_held, self._sizes = [], [], 0, {}

    def call(self, rank, method, *arguments):
        def answer():
            result = method(self.holders[rank], *pickle.loads(pickle.dumps(arguments)))
            if method == Holder.open and result:
                self._sizes[rank, result.span] = result.text_bytes
                held = ((rank, span) for rank, holder in enumerate(self.holders) for span in holder.spans)
                self.most_text_held = max(self.most_text_held, sum(self._sizes.get(span, 0) for span in held))
            return pickle.loads(pickle.dumps(result))

        future = _THREADS.submit(answer)
        self.calls.append((method, arguments, future))
        return future

    def stream(self, lane, chunk_bases, known=()):
        return shared_chunks(lane, chunk_bases, self, self.team, known, self.log.append)

    def chunks(self, lane, chunk_bases):
        stream = self.stream(lane, chunk_bases)
        return [chunk.fetch() if isinstance(chunk, ScatteredChunk) else chunk for chunk, _ in stream]

    @property
    def has_fallen_back(self):
        return any(line.startswith("one rank reads") for line in self.log)

    @property
    def spans(self):
        return sum(method == Holder.scan for method, *_ in self.calls)

    @property
    def gaps(self):
        """Spans that had to wait for the one before."""
        starts = [arguments[1] for method, arguments, _ in self.calls if method == Holder.open]
        return sum(not isinstance(start, int) and start.bit > 0 for start in starts)

    def hold_nothing(self):
        return not any(holder.spans for holder in self.holders)


def lane_of(folder, *contents, interleaved=False):
    paths = tuple(folder / f"R{mate}" for mate in range(1, len(contents) + 1))
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return lane_at(*paths, interleaved=interleaved)


def lane_at(*files, interleaved=False):
    return Lane(ReadGroup.of(ID="x"), files, interleaved)


def serial_chunks(lane, chunk_bases):
    return [chunk for chunk, _ in stream_chunks(lane, chunk_bases)]


def small_blocks(text, level=6, strategy=zlib.Z_DEFAULT_STRATEGY, memory_level=1):
    """One member. At this `memory_level`, a block has a few hundred bytes."""
    packer = zlib.compressobj(level, zlib.DEFLATED, 31, memory_level, strategy)
    return packer.compress(text) + packer.flush()


def odd_gzip(text, rng):
    """Members with any header and padding, of blocks of all kinds that refer back across each other."""
    return b"".join(
        _odd_member(part, rng) + bytes(rng.choice([0, 0, 1, 700]))
        for part in _parts(text, rng, rng.choice([1, 1, 2, 9]))
    )


def _parts(text, rng, count):
    cuts = sorted(rng.choice([0, 1, 2, *rng.choices(range(len(text) + 1), k=9)]) for _ in range(count - 1))
    return [text[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def _odd_member(text, rng):
    flags = rng.choice([0, rng.randrange(32)])
    member = bytes([31, 139, 8, flags]) + rng.randbytes(6)
    member += b"\5\0xy\1\0z" * bool(flags & 4) + b"name\0" * bool(flags & 8) + b"note\0" * bool(flags & 16)
    member += struct.pack("<H", zlib.crc32(member) & 0xFFFF) * bool(flags & 2)
    parts, before = _parts(text, rng, rng.choice([1, 3, 12])), b""
    for number, part in enumerate(parts, 1):
        level, memory_level = rng.choice([0, *range(10)]), rng.choice([1, 1, 2, 4, 8])
        strategy = rng.choice([0, 0, 0, zlib.Z_FIXED, zlib.Z_RLE, zlib.Z_HUFFMAN_ONLY])
        packer = zlib.compressobj(level, zlib.DEFLATED, -15, memory_level, strategy, before[-32768:])
        member += packer.compress(part) + packer.flush(
            zlib.Z_SYNC_FLUSH if number < len(parts) else zlib.Z_FINISH
        )
        before += part
    return member + struct.pack("<II", zlib.crc32(text), len(text))
