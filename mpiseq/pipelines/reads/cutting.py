"""Cutting a sample into regions, from the figures that its chunks have noted by genome bin."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal

import numpy as np

from mpiseq.arrays import I64
from mpiseq.engine.stage import Results
from mpiseq.pipelines.reads.chunks import StoredChunk, own_chunks, stored_chunks
from mpiseq.pipelines.reads.shared import ReadsPipeline, RegionPipeline
from mpiseq.pipelines.reads.steps import RegionStep, RegionTool
from mpiseq.tools.regions import Padding, Region, plan_regions


def cut_regions(pipeline: ReadsPipeline, results: Results, region_size: int | None) -> list[Region]:
    """On the root, from what all ranks add up."""
    world, stored = pipeline.job.world, stored_chunks(results)
    share = own_chunks(world, results)
    bin_bytes = world.reduce(_over_bins(pipeline, share, "bins", np.add), "SUM")
    long_ends = None
    if world.broadcast(lambda: stored.has_long_reads):
        long_ends = world.reduce(_over_bins(pipeline, share, "long_reads", np.maximum), "MAX")
    if not world.is_root:
        return []
    return world.alone(lambda: regions_for(pipeline, bin_bytes, stored.longest_span, long_ends, region_size))


def regions_for(
    pipeline: RegionPipeline,
    bin_bytes: I64,
    longest_span: int,
    long_ends: I64 | None,
    region_size: int | None,
) -> list[Region]:
    bins, called = pipeline.bins, pipeline.scope.called
    padding = Padding.of(_padding_of(pipeline), longest_span, long_ends)
    called_bins = None if called is None else called.overlapping(bins.spans())
    return plan_regions(bins, bin_bytes, padding, region_size, called_bins)


def _over_bins(
    pipeline: ReadsPipeline,
    chunks: Sequence[StoredChunk],
    field: Literal["bins", "long_reads"],
    operation: np.ufunc,
) -> I64:
    store, threads = pipeline.chunks, pipeline.job.threads

    def combine(first: int) -> I64:
        total = np.zeros(store.bins.count, np.int64)
        blobs = (chunk.get(field) for chunk in chunks[first :: threads.count])
        for bins, figures in map(store.by_bin, filter(None, blobs)):
            total[bins] = operation(total[bins], figures)
        return total

    return reduce(operation, threads.map(combine, range(threads.count)))


def _padding_of(pipeline: RegionPipeline) -> Callable[[int], int]:
    """For the longest span of a record. The steps work one after another, and then the tools side by side."""
    steps = [step for step in pipeline.parts if isinstance(step, RegionStep) and step.is_used]
    tools = [step for step in steps if isinstance(step, RegionTool)]

    def padding(longest_span: int) -> int:
        total = 0
        for step in steps:
            if step not in tools:
                total += step.padding(longest_span)
                longest_span = step.longest_span_after(longest_span)
        return total + max(tool.padding(longest_span) for tool in tools)

    return padding
