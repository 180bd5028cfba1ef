"""Predicting a search's time from a sample of its queries.

A batch costs a fixed time for each scan of the database, and a time for each letter. A query too short to
matter measures the first, and the sample the second.
"""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mpiseq.tools.blast.batching import MOST_QUERIES, Lengths
from mpiseq.tools.blast.queries import Census
from mpiseq.tools.blast.query import Query

_BATCHES = 4
_LARGEST_SHARE = 0.1
_PROBE_LETTERS = 30


class Timing(NamedTuple):
    letters: int
    core_seconds: float


class Prediction(NamedTuple):
    cores: int
    core_hours: float
    wall_seconds: float


def draw_sample(queries: Iterable[Query], census: Census, chunk: int) -> tuple[Query, list[list[Query]]]:
    """A very short query, and a few batches drawn from all the queries, each about one scan's worth at most."""
    share = min(_LARGEST_SHARE, _BATCHES * chunk / census.letters, _BATCHES * MOST_QUERIES / census.queries)
    count = min(census.queries, max(_BATCHES, round(share * census.queries)))
    chosen = set(random.Random(0).sample(range(census.queries), count))
    first, sample = None, []
    for place, query in enumerate(queries):
        if query.letters:
            first = first or query
            if place in chosen:
                sample.append(query)
    assert first
    batches = [batch for start in range(_BATCHES) if (batch := sample[start::_BATCHES])]
    return Query(first.title, first.letters[:_PROBE_LETTERS]), batches or [[first]]


@dataclass(frozen=True)
class Model:
    chunk: int
    seconds_per_scan: float
    seconds_per_letter: float

    @classmethod
    def fit(cls, chunk: int, probe_seconds: float, timings: Sequence[Timing]) -> "Model":
        seconds = sum(timing.core_seconds for timing in timings)
        scans = sum(max(1, timing.letters / chunk) for timing in timings)
        per_scan = min(probe_seconds, seconds / scans)
        return cls(chunk, per_scan, (seconds - scans * per_scan) / sum(timing.letters for timing in timings))

    def predict(self, census: Census, lengths: Lengths, cores: int, threads: int) -> Prediction:
        """Cores that have no batch left to search are paid for too."""
        whole_query = census.letters // census.queries
        usual = max(whole_query, lengths.next(census.letters, max(1, cores // threads)))
        work = self._seconds(usual) * max(1, census.letters / usual)
        wall = max(work / cores, self._seconds(max(whole_query, lengths.shortest)) / threads)
        return Prediction(cores, wall * cores / 3600, wall)

    def _seconds(self, letters: int) -> float:
        return self.seconds_per_scan * max(1, letters / self.chunk) + self.seconds_per_letter * letters
