"""The duplicates stage against a single judge, and its flags in both stored forms."""

import pickle

import numpy as np
import pytest

from benchmarks import duplicates as benchmark
from mpiseq.engine.checkpoint import FILE_NAME, Checkpoint, Ledger
from mpiseq.engine.driver import SavedResults
from mpiseq.engine.store import Store
from mpiseq.engine.tasks import Key
from mpiseq.errors import DamageError
from mpiseq.pipelines.reads.verdicts import stored_flags, stored_verdicts
from mpiseq.tools.duplicates import Counts, Judge, with_markers


@pytest.mark.parametrize(
    ("ranks", "threads", "chunks", "templates"),
    [(3, 4, 61, 1003), (3, 1, 1, 7)],
    ids=["many rounds, through disk", "fewer chunks and bytes than ranks"],
)
def test_ranks_and_threads_decide_as_one_judge(ranks, threads, chunks, templates, tmp_path):
    benchmark.measure(tmp_path, ranks, threads, chunks, templates, memory=4 << 20)
    signatures = np.concatenate([benchmark.made_up_signatures(n, templates, chunks) for n in range(chunks)])
    signatures["chunk"] = np.repeat(range(chunks), templates)
    judge = Judge()
    early, (late, counts) = judge.add(with_markers(signatures)), judge.finish()
    assert len(early)

    results = SavedResults(Ledger(tmp_path / FILE_NAME), benchmark.SAMPLE)
    flags = stored_flags(results).load(Store(tmp_path / "work", ""))
    found = signatures[flags.is_duplicate(signatures["chunk"], signatures["template"])]
    assert (found["chunk"].astype(np.uint64) << 32 | found["template"]).tolist() == sorted([*early, *late])
    total = Counts.from_json(stored_verdicts(results)["counts"]).total()
    assert (total.templates, total[-3:]) == (chunks * templates, counts.total()[-3:])
    assert len(stored_verdicts(results)["bitmaps"]) <= ranks
    assert "all" not in results["duplicates"]  # An earlier release would take that for a bitmap per chunk.


def test_an_earlier_releases_bitmaps_are_read_a_file_at_a_time(tmp_path):
    random, ranks, checkpoint = np.random.default_rng(1), 3, Checkpoint(tmp_path)
    assert stored_flags(SavedResults(checkpoint, "S")) is None
    marked = [random.random(count) < 0.5 for count in [0, *random.integers(40, size=30)]]
    bitmaps = [
        Store(tmp_path, f"launch-{number % ranks}").append("S", "old", np.packbits(bits, bitorder="little"))[
            0
        ]
        for number, bits in enumerate(marked)
    ]
    checkpoint.record(Key("S", "duplicates", "all"), {"counts": [], "bitmaps": bitmaps})
    stored = pickle.loads(pickle.dumps(stored_flags(SavedResults(checkpoint, "S"))))
    assert len(stored.blobs) == ranks
    numbers = np.repeat(range(len(marked)), [*map(len, marked)])
    templates = np.concatenate([np.arange(len(bits), dtype=np.uint64) for bits in marked])
    assert np.array_equal(
        stored.load(Store(tmp_path, "")).is_duplicate(numbers, templates), np.concatenate(marked)
    )

    path = tmp_path / bitmaps[1]["file"]
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(DamageError):
        stored.load(Store(tmp_path, ""))
