"""What the call stage leaves for each region, and for each run of records that have no place."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mpiseq.arrays import cut_by_size
from mpiseq.engine.stage import Results
from mpiseq.engine.store import Blob
from mpiseq.pipelines.reads.chunks import stored_chunks
from mpiseq.tools.regions import Region, region_bytes

STAGE = "call"


def stored_pieces(results: Results, regions: Sequence[Region]) -> list[Mapping[str, Any]]:
    """All of a sample's, in file order. Each has the notes of the steps that made it."""
    return [*of_regions(results, regions), *(results[STAGE][name] for name, _, _ in unplaced_runs(results))]


def of_regions(results: Results, regions: Sequence[Region]) -> list[Mapping[str, Any]]:
    return [results[STAGE][region.name] for region in regions]


def unplaced_runs(results: Results) -> Iterator[tuple[str, Sequence[Blob], int]]:
    """Unplaced records need no sorting, so their pieces come straight from runs of chunks: name, blobs and bytes."""
    chunks = stored_chunks(results)
    sizes, blobs = chunks.column("unplaced_bytes"), chunks.field("unplaced")
    for start, stop in cut_by_size(sizes, region_bytes(int(sizes.sum()))):
        if size := int(sizes[start:stop].sum()):
            yield f"unplaced:{start}-{stop}", blobs[start:stop], size


def total(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    summed: Counter[str] = Counter()
    for some in counts:
        summed.update(some)
    return summed
