"""Which ranks read which lanes."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from mpiseq.pipelines.reads.reading import SharedReading, form_teams
from mpiseq.system.budget import MIB, Budget


@pytest.mark.parametrize(
    ("ranks", "sizes", "is_shared"),
    [(8, [30_000_000] * 2, True), (7, [10**11] * 2, False), (64, [10**11, 29_999_999], False)],
)
def test_reading_is_shared_from_8_ranks_and_30_mb_a_file(ranks, sizes, is_shared):
    job = SimpleNamespace(world=SimpleNamespace(size=ranks))
    assert bool(SharedReading(job).plan("lane", sizes)) == is_shared


def test_the_smallest_shared_pair_has_several_spans_for_each_of_16_ranks():
    (team,) = form_teams({"lane": [30_000_000] * 2}, range(16), 1, Budget(4096 * MIB).span_bytes).values()
    assert list(team.ranks) == list(range(16))
    assert 60_000_000 / team.limits.file_bytes > 3 * 16


@pytest.mark.parametrize("seed", range(20))
def test_many_lanes_do_not_crowd_on_a_rank(seed):
    rng = random.Random(seed)
    ranks, threads, memory = rng.choice([8, 43, 1024]), rng.choice([1, 24]), rng.choice([32, 200, 4000]) * MIB
    lanes = {lane: [rng.choice([3, 30, 4000]) * 10**7] * 2 for lane in range(rng.randint(1, 8))}
    held = Counter()
    for team in form_teams(lanes, range(ranks), threads, memory).values():
        for rank in team.ranks:
            held[rank] += 2 * team.limits.ahead / len(team.ranks) * 2 * team.limits.text_bytes
    assert len(held) > 0.8 * ranks
    assert max(held.values()) <= 1.5 * memory
