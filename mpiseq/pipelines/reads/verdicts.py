"""Which of a sample's templates are duplicates: a bit for each, chunk after chunk, each from a new byte."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from isal.isal_zlib import crc32_combine
from numpy.typing import NDArray

from mpiseq.arrays import I64, U8, Bool
from mpiseq.engine.stage import Results
from mpiseq.engine.store import Blob, Store
from mpiseq.pipelines.reads.chunks import stored_chunks

STAGE = "duplicates"
TASK = "sample"
_TASK_WITH_A_BLOB_PER_CHUNK = "all"
"""In version 1 of the checkpoint."""


class Verdicts(TypedDict):
    counts: list[list[int]]
    bitmaps: list[Blob]
    """End to end, they are the sample's bits."""


def stored_verdicts(results: Results) -> Verdicts | None:
    return results[STAGE].get(TASK) or results[STAGE].get(_TASK_WITH_A_BLOB_PER_CHUNK)


def bitmap_edges(results: Results) -> I64:
    """The byte at which each chunk's bits start, and then the end."""
    return np.concatenate([[0], np.cumsum(-(-stored_chunks(results).column("counts.templates") // 8))])


@dataclass(frozen=True)
class DuplicateFlags:
    bits: U8
    starts: I64
    """The first byte of each chunk."""

    def is_duplicate(
        self, chunk_numbers: NDArray[np.integer[Any]] | int, templates: NDArray[np.integer[Any]]
    ) -> Bool:
        places = templates.astype(np.int64)
        found: U8 = self.bits[self.starts[chunk_numbers] + (places >> 3)] >> (places & 7).astype(np.uint8)
        return (found & 1).astype(np.bool_)


@dataclass(frozen=True)
class StoredFlags:
    """All that another rank needs to load them."""

    blobs: Sequence[Blob]
    starts: I64

    def load(self, store: Store) -> DuplicateFlags:
        bits, end = np.empty(sum(blob["size"] for blob in self.blobs), np.uint8), 0
        for piece in (piece for blob in self.blobs for piece in store.stream(blob)):
            bits[end : end + len(piece)] = np.frombuffer(piece, np.uint8)
            end += len(piece)
        return DuplicateFlags(bits, self.starts)


def stored_flags(results: Results) -> StoredFlags | None:
    """On the root. None if duplicates have not been marked."""
    if verdicts := results[STAGE].get(TASK):
        return StoredFlags(verdicts["bitmaps"], bitmap_edges(results)[:-1])
    if verdicts := results[STAGE].get(_TASK_WITH_A_BLOB_PER_CHUNK):
        return _joined(verdicts["bitmaps"])
    return None


def _joined(of_chunks: Sequence[Blob]) -> StoredFlags:
    """Those that lie side by side in a file become one blob."""
    blobs: list[Blob] = []
    starts, end = np.empty(len(of_chunks), np.int64), 0
    for number, blob in sorted(enumerate(of_chunks), key=lambda item: item[1]["file"]):
        starts[number], end = end, end + blob["size"]
        last = blobs[-1] if blobs else None
        if last and (last["file"], last["offset"] + last["size"]) == (blob["file"], blob["offset"]):
            last["crc32"] = crc32_combine(last["crc32"], blob["crc32"], blob["size"])
            last["size"] += blob["size"]
        else:
            blobs.append(blob.copy())
    return StoredFlags(blobs, starts)
