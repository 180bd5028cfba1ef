"""Sending the chunks that an earlier launch aligned to the owners of their stripes."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from mpiseq.arrays import Bool
from mpiseq.engine.stage import Results
from mpiseq.pipelines.reads.chunks import ChunkIds, own_chunks, stored_chunks
from mpiseq.pipelines.reads.shared import ReadsPipeline
from mpiseq.tools.regions import Region


def replay(pipeline: ReadsPipeline, sample: str, results: Results, regions: Sequence[Region]) -> None:
    """All ranks call this together. Only the blocks from the first of the root's `regions` to the last are read."""
    job, sender, ids = pipeline.job, pipeline.shuffle.sender, ChunkIds(pipeline.samples[sample])
    sent = job.world.gather(np.array(sender.chunks.pop(sample, ()), np.int64))

    def find_missing() -> tuple[Bool, list[int], int, int] | None:
        is_missing = np.ones(len(stored := stored_chunks(results)), np.bool_)
        is_missing[stored.numbering()(*ids.lanes_and_ordinals(np.concatenate(sent)))] = False
        if not (regions and is_missing.any()):
            return None
        lows, highs = zip(*(region.padded_keys for region in regions), strict=True)
        return is_missing, stored.numbering().firsts.tolist(), min(lows), max(highs)

    if (wanted := job.world.broadcast(find_missing)) is None:
        return
    is_missing, firsts, low, high = wanted
    share = own_chunks(job.world, results)
    places = [place for place, number in enumerate(share.numbers) if is_missing[number]]

    def send(place: int) -> int:
        lane = bisect_right(firsts, number := share.numbers[place]) - 1
        placed = pipeline.chunks.placed_between(share[place], low, high)
        sender.send(sample, ids.of(lane, number - firsts[lane]), placed)
        return len(placed)

    with job.metered("replay", len(places), "records") as meter:
        for count in job.threads.map(send, places):
            meter.advance(1, count * job.world.size)
