"""Each verdict on a made-up job: 100 s in one stage, on 4 ranks with 2 threads each."""

import random
import re
from dataclasses import asdict

import pytest

from mpiseq.engine.monitoring.timings import RankTime, StageTime, TaskTimes
from mpiseq.report import bottleneck

USUAL_TASKS = TaskTimes(1, 2, "S 0.7")


def rank(busy=40, cpu=40, waits=None, queued=0, **accounts):
    return RankTime(busy, cpu, 0, 0, accounts, {}, waits or {}, queued)


def job(first, others=None, tasks=500, times=USUAL_TASKS, before=0, **fields):
    stage = StageTime(before, 100, tasks, [first, *[others or first] * 3], task_seconds=times)
    moved = {"a": {"out_written": 3e9, "network_sent": 9e9}, "b": {"out_read": 2e9, "network_received": 9e9}}
    return {
        "seconds": before + 100,
        "launch_seconds": 0,
        "threads": 2,
        "all_threads": 8,
        "usable_cores": 8,
        "stages": {"align": asdict(stage)},
        "traffic": {"align": moved},
        "serial_seconds": {},
        "step_seconds": {},
        **fields,
    }


BUSY = rank(190, 190)
SPILL = {"out_written": 150, "spill_written": 130}
CASES = [
    ("cores", job(BUSY), "computing on 8 cores took 95%"),
    ("cores", job(rank(190, 190, {"input_read": 99, "network_received": 90}, inflating=90)), "95%"),
    ("unused cores", job(BUSY, usable_cores=64), "8 threads on 64 cores"),
    ("oversubscribed", job(rank(200, 49, queued=150), usable_cores=2), "8 threads on only 2 cores took 98%"),
    ("crowded", job(rank(200, 50, {"out_read": 20}, queued=140)), "a core for 70%"),
    ("input", job(rank(waits={"input_read": 180}, inflating=9), rank()), "arrive took 80%"),
    ("input", job(rank(190, 40, {"input_read": 140})), "arrive took 70%"),
    ("reader", job(rank(0, 200, inflating=196), rank(10, 10)), "rank 0 to decompress"),
    ("reader", job(rank(0, 120, inflating=30, sending=90), rank(10, 10)), "for 81%"),
    (
        "shared disk",
        job(rank(190, 40, {"out_read": 50, "out_written": 90})),
        "70% of the time.*moved 50 MB/s",
    ),
    ("spilling", job(rank(190, 40, SPILL)), "65% .* the align stage; raise --memory, or give --scratch"),
    ("scratch", job(rank(190, 40, {"scratch_read": 140})), "--scratch took 70%"),
    ("network", job(rank(waits={"network_received": 75, "out_read": 9})), "75% .* with 90 MB/s"),
    ("one rank", job(rank(20, 100, serial=80), rank(20, 20)), "rank 0 did alone for 80%"),
    ("one rank", job(rank(200, 200), rank(4, 4), times=None), "rank 0 did alone for 74%"),
    ("one thread", job(rank(0, 70, per_rank=70)), "fewer --threads"),
    ("slow task", job(rank(), times=TaskTimes(1, 91, "S 17")), "S 17 in the align stage, which took 91.0 s"),
    (
        "few tasks",
        job(rank(99, 99), rank(0, 0), tasks=1, times=TaskTimes(99, 99, "S 0")),
        "1 task for 8 threads",
    ),
    ("start", job(BUSY, before=100, launch_seconds=200), "Starting up took 75%"),
    ("loading", job(BUSY, before=300, index_load_seconds=280), "Loading the index took 70%"),
    ("fetching", job(BUSY, before=300, step_seconds={"fetching ref.fa": 300}), "took 75%"),
    ("indexing", job(BUSY, before=300, step_seconds={"building the index": 300}), "mpiseq index"),
    ("unknown", job(rank()), "idle for 80%"),
    # Neither a short wait, nor polling, nor reading that all ranks share, explains a long idleness.
    ("unknown", job(rank(waits={"out_read": 20})), "idle for 70%"),
    ("unknown", job(rank(40, 140, polling=100)), "idle for 80%"),
    ("unknown", job(rank(0, 90, inflating=90)), "idle for 55%"),
]


@pytest.mark.parametrize(("cause", "run", "words"), CASES, ids=[case[0] for case in CASES])
def test_a_verdict_names_its_evidence_in_one_sentence(cause, run, words):
    found = bottleneck.find(run)
    assert found.cause == cause
    assert re.search(words, found.sentence), found.sentence
    assert found.sentence.count("; ") == 1 and ". " not in found.sentence


def test_every_verdict_has_a_case():
    assert {case[0] for case in CASES} == set(bottleneck._SENTENCES)


def test_an_earlier_releases_run_and_one_without_stages_get_none():
    earlier = job(BUSY)
    del earlier["usable_cores"], earlier["traffic"]
    assert bottleneck.find(earlier) is bottleneck.find(job(BUSY, stages={})) is bottleneck.find({}) is None


@pytest.mark.parametrize("seed", range(20))
def test_the_causes_share_out_the_whole_time_and_no_more(seed):
    def some(*names):
        return {name: rng.uniform(0, 100) for name in names if rng.random() < 0.4}

    def any_rank():
        accounts = some("serial", "per_rank", "polling", "inflating", "cutting", "sending")
        waits = some("input_read", "out_read", "scratch_written", "network_received")
        return rank(rng.uniform(0, 200), sum(accounts.values()) + rng.uniform(0, 99), waits, **accounts)

    rng = random.Random(seed)
    run = job(any_rank(), any_rank(), before=30, seconds=150, launch_seconds=5, index_load_seconds=9)
    seconds = [cost.seconds for cost in bottleneck._costs(run, run["stages"])]
    assert min(seconds) > -1e-9 and sum(seconds) == pytest.approx(155)
