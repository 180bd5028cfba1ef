"""The results of chunks, of which the root keeps only a row each."""

import pickle
import random

import pytest

from benchmarks import ledger as benchmark
from mpiseq.engine.checkpoint import FILE_NAME, Checkpoint, Ledger
from mpiseq.engine.driver import SavedResults, checks_of
from mpiseq.engine.tasks import CHUNKED, Key
from mpiseq.errors import DamageError
from mpiseq.pipelines.reads.chunks import stored_chunks


def saved(folder, names):
    checkpoint = Checkpoint(folder)
    for number, name in enumerate(names):
        checkpoint.record(Key("S", CHUNKED, name), benchmark.made_up_chunk(number))
    return checkpoint


def test_the_root_holds_at_most_200_bytes_a_chunk(tmp_path):
    costs = benchmark.measure_memory(tmp_path, chunks=3000)
    assert all(12 < cost.kept_bytes <= cost.peak_bytes <= 200 for cost in costs.values()), costs


@pytest.mark.parametrize("seed", range(5))
def test_a_table_answers_as_a_dict_would(seed, tmp_path):
    draw, checkpoint, expected = random.Random(seed), Checkpoint(tmp_path), {}
    for _ in range(300):
        place, chance = (draw.choice([0, 2, 11]), draw.randrange(13)), draw.random()
        key = Key("S", CHUNKED, "{}.{}".format(*place))
        if chance < 0.6:
            blob = {"file": "é", "offset": 0, "size": draw.randrange(9), "crc32": 0}
            expected[place] = {"counts": {"bases": draw.getrandbits(draw.choice([8, 32, 33]))}, "rows": [[1]]}
            expected[place] |= draw.choice([{}, {"blob": None}, {"blob": blob}])
            checkpoint.record(key, expected[place])
        elif chance < 0.95:
            checkpoint.discard(key)
            expected.pop(place, None)
        elif chance < 0.99:
            checkpoint.close()
            with checkpoint.path.open("ab") as file:
                file.write(b'{"done":["S","torn')
            checkpoint = Checkpoint(tmp_path)
        else:
            checkpoint.forget("S")
            expected.clear()
        assert len(checkpoint.results("S", CHUNKED)) == len(expected)
        assert (key.task in checkpoint.results("S", CHUNKED)) == (place in expected)
    named = {"{}.{}".format(*place): expected[place] for place in sorted(expected)}
    assert named
    for ledger in checkpoint, Ledger(checkpoint.path):
        table = ledger.results("S", CHUNKED)
        assert list(table.items()) == list(table.lines().items()) == list(named.items())
        assert table.column("counts.bases").tolist() == [one["counts"]["bases"] for one in named.values()]
        assert table.column("blob").tolist() == [
            (one.get("blob") or {}).get("size", 0) for one in named.values()
        ]
        checked = [name for task in checks_of(ledger, "S", cores=3) for name, _ in task.payload.items()]
        assert checked == list(named)


def test_shares_travel_and_know_their_numbers(tmp_path):
    names = [f"{lane}.{ordinal}" for lane, count in [(0, 11), (2, 90), (3, 1)] for ordinal in range(count)]
    chunks = stored_chunks(SavedResults(saved(tmp_path, names[::-1]), "S"))
    expected = [benchmark.made_up_chunk(number) for number in reversed(range(len(names)))]
    for shares in [chunks.share(rank, 200) for rank in range(200)], [chunks[rank::3] for rank in range(3)]:
        arrived = [pickle.loads(pickle.dumps(share)) for share in shares]
        found = [pair for share in arrived for pair in zip(share.numbers, share, strict=True)]
        assert sorted(found) == list(enumerate(expected))
    assert len(pickle.dumps(chunks[:100])) - len(pickle.dumps(chunks[:50])) == 50 * 12
    assert chunks.numbering()([0, 2, 2, 3], [10, 0, 89, 0]).tolist() == [10, 11, 100, 101]
    assert chunks.field("counts", "reads")[-1] == expected[-1]["counts"]["reads"]
    assert chunks.counts["bases"] == sum(chunk["counts"]["bases"] for chunk in expected)
    assert (chunks.longest_span, chunks.has_long_reads) == (401, True)


def test_an_unfinished_sample_has_checksums_but_no_numbers(tmp_path):
    chunks = stored_chunks(SavedResults(saved(tmp_path, ["2.3", "0.0", "2.1"]), "S"))
    first, second, third = (benchmark.made_up_chunk(number)["checksum"] for number in range(3))
    assert chunks.checksums(lanes=4) == [{0: second}, {}, {1: third, 3: first}, {}]
    with pytest.raises(ValueError, match="missing"):
        chunks.numbering()


def test_a_line_that_is_damaged_under_a_running_job_is_an_error(tmp_path):
    chunks = stored_chunks(SavedResults(saved(tmp_path, ["0.0", "0.1"]), "S"))
    path = tmp_path / FILE_NAME
    path.write_bytes(path.read_bytes().replace(b'"0.1"', b'"0.2"'))
    assert chunks[0] == benchmark.made_up_chunk(0)
    with pytest.raises(DamageError, match=f"{path} is damaged"):
        list(chunks)


def test_lines_are_synced_once_before_other_ranks_read_them(tmp_path, monkeypatch):
    checkpoint, synced = saved(tmp_path, ["0.0"]), []
    monkeypatch.setattr(checkpoint, "sync", lambda: synced.append(True))
    for stage, expected in [("other", 1), ("other", 1), (CHUNKED, 2)]:
        checkpoint.record(Key("S", stage, "0.1"), {})
        checkpoint.share_chunks()
        assert len(synced) == expected
