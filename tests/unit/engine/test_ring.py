"""Who reads and who passes on each piece."""

import random
from collections import Counter, deque
from itertools import count, islice

import pytest

from mpiseq.engine.ring import duties


@pytest.mark.parametrize("seed", range(30))
def test_each_piece_is_read_once_and_reaches_every_copy_though_ranks_make_one_at_a_time(seed):
    rng, ranks = random.Random(seed), count()
    ring = [list(islice(ranks, rng.choice([1, 1, 2, 3, 7]))) for _ in range(rng.randint(1, 6))]
    pieces = rng.choice([0, 1, 5, rng.randrange(600)])
    todo = {rank: deque(duties(rank, ring, pieces)) for copy in ring for rank in copy}
    everything = [(rank, duty) for rank, own in todo.items() for duty in own]
    for copy in ring:
        assert sorted(duty.number for rank in copy for duty in todo[rank]) == list(range(pieces))
        assert sum(duty.giver is None for rank in copy for duty in todo[rank]) <= -(-pieces // len(ring))
    assert sorted(duty.number for _, duty in everything if duty.giver is None) == list(range(pieces))
    asked = Counter((duty.giver, duty.number) for _, duty in everything if duty.giver is not None)
    assert asked == Counter((rank, duty.number) for rank, duty in everything if duty.is_passed_on)

    made = {(None, number) for number in range(pieces)}
    while ready := [rank for rank, own in todo.items() if own and (own[0].giver, own[0].number) in made]:
        made.update((rank, todo[rank].popleft().number) for rank in ready)
    assert not any(todo.values())
