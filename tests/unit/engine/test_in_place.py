import random
import threading
import time

import pytest

from mpiseq.engine import attempts
from mpiseq.engine.dispatch import _Offers
from mpiseq.engine.in_place import Layout
from mpiseq.engine.store import Blob, Store
from mpiseq.engine.tasks import Key, Offer, Task, heavy_ones_early


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, "launch-0")


@pytest.mark.parametrize("seed", range(10))
def test_a_piece_gets_its_offset_once_all_before_it_have_their_sizes(seed, store):
    rng = random.Random(seed)
    sizes = {str(number): rng.randrange(50) for number in range(12)}
    layout, asked = Layout(store, "S", {"bam": 7, "vcf": 3}, list(sizes), {}), {}
    for task in rng.sample(list(sizes), len(sizes)):
        asked[task] = layout.ask(task, {"bam": sizes[task], "vcf": 1})
        for other, answer in asked.items():
            assert answer.done() == all(str(number) in asked for number in range(int(other)))
    for number, task in enumerate(sizes):
        places = asked[task].result()
        assert (places["bam"][1], places["vcf"][1]) == (7 + sum(list(sizes.values())[:number]), 3 + number)
        assert places["bam"][0] != places["vcf"][0] and (store.folder / places["bam"][0]).exists()


@pytest.mark.parametrize(("size", "fits"), [(20, True), (19, True), (21, False)])
def test_a_piece_that_is_made_again_never_overwrites_a_saved_one(size, fits, store):
    file = store.begin_output("S", "bam")
    saved = {
        name: {"bam": Blob(file=file, offset=at, size=10, crc32=0)} for name, at in (("a", 5), ("c", 35))
    }
    layout = Layout(Store(store.folder, "later-0"), "S", {"bam": 5}, "abcd", saved)
    assert layout.ask("b", {"bam": size}).result() == ({"bam": (file, 15)} if fits else {})
    assert layout.ask("d", {"bam": 9}).result() == ({"bam": (file, 25 + size)} if size >= 20 else {})


def test_no_piece_waits_for_a_task_that_has_failed(store):
    layout = Layout(store, "S", {"bam": 5}, "abc", {})
    waiting = layout.ask("b", {"bam": 1})
    layout.abandon()
    assert waiting.result(0) is None and layout.ask("c", {"bam": 1}).result(0) is None


def test_no_piece_waits_long_for_a_slow_task_and_later_ones_keep_their_offsets(store, monkeypatch):
    layout = Layout(store, "S", {"bam": 5}, "abc", {})
    waiting, later = layout.ask("b", {"bam": 1}), time.monotonic() + 31
    layout.end_long_waits()
    assert not waiting.done()
    monkeypatch.setattr(time, "monotonic", lambda: later)
    last = layout.ask("c", {"bam": 1})
    assert waiting.result(0) is None and not last.done()
    layout.ask("a", {"bam": 10})
    assert last.result(0)["bam"][1] == 16


def test_only_the_time_of_using_untimed_items_counts(monkeypatch):
    now, attempt = [0], attempts.Attempt(Key("g", "s", "t"), since=0)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setitem(attempts.running, threading.get_ident(), attempt)

    def items():
        for _ in range(3):
            assert not attempt.is_timed
            now[0] += 100
            yield None

    for _ in attempts.untimed_items(items()):
        now[0] += attempt.is_timed
    assert now[0] - attempt.since == 3


def test_a_heavy_task_starts_early_enough_to_end_in_its_turn():
    tasks = [Task(Key("g", "s", str(number)), number, 10 if number == 50 else 1) for number in range(60)]
    order = [task.payload for task in heavy_ones_early(tasks, cores=4)]
    assert order == [*range(24), 50, *range(24, 50), *range(51, 60)]


def test_a_rank_takes_what_is_near_it_unless_that_is_far_down_the_queue():
    offers = _Offers()
    for number, rank in enumerate([0, 0, 1, 0, 0, 0, 1]):
        offers.add(Offer(Key("g", "s", str(number)), rank), holder=0)
    assert [offers.take(1, reach=3)[0].task for _ in range(7)] == list("2016345")
    assert not offers
