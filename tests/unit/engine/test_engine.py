import errno
import json
import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Basis, Checkpoint, Ledger
from mpiseq.engine.queue import ranks_across_hosts
from mpiseq.engine.store import Store
from mpiseq.engine.tasks import Key
from mpiseq.errors import DamageError, InputError, UsageError
from mpiseq.system import children
from mpiseq.system.budget import fair_threads
from mpiseq.system.spill import Partitions
from tests.helpers import jobs


def test_streams_go_to_one_host_after_another():
    assert ranks_across_hosts(list("aaabbc")) == [0, 3, 5, 1, 4, 2]
    assert ranks_across_hosts(list("abab")) == [0, 1, 2, 3]


def test_a_child_that_is_still_running_counts_in_the_cpu_time():
    burn = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ntime.sleep(99)"
    before = children.cpu_seconds()
    with children.child([sys.executable, "-c", burn], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        running = children.cpu_seconds() - before
    assert 0.25 < running <= children.cpu_seconds() - before + 0.03 < running + 0.2


def test_checkpoint_survives_torn_and_damaged_lines(tmp_path):
    checkpoint = Checkpoint(tmp_path)
    for task in "abc":
        checkpoint.record(Key("S", "align", task), {"size": 100})
    checkpoint.close()
    path = tmp_path / FILE_NAME
    path.write_bytes(path.read_bytes().replace(b"100", b"101", 1)[:-9])
    checkpoint = Checkpoint(tmp_path)
    checkpoint.record(Key("S", "align", "d"), 1)
    assert Ledger(path).results("S", "align") == {"b": {"size": 100}, "d": 1}


def test_checkpoint_lines_end_with_the_crc_of_the_rest(tmp_path):
    Checkpoint(tmp_path).record(Key("é", "align", "a"), {"crc32": 1, "name": ',"crc32":'})
    for line in (tmp_path / FILE_NAME).read_text().splitlines():
        entry = json.loads(line)
        assert entry.pop("crc32") == zlib.crc32(json.dumps(entry, separators=(",", ":")).encode())
    assert Ledger(tmp_path / FILE_NAME).results("é", "align") == {"a": entry["result"]}


def test_a_slow_sync_holds_up_no_line_and_its_failure_is_not_lost(tmp_path, monkeypatch):
    may_end = threading.Event()

    def fsync(_):
        assert may_end.wait(jobs.TIMEOUT)
        monkeypatch.undo()
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr("os.fsync", fsync)
    monkeypatch.setattr("mpiseq.engine.checkpoint._SECONDS_BETWEEN_SYNCS", 0)
    checkpoint = Checkpoint(tmp_path)
    checkpoint.record(Key("S", "align", "a"), 1)
    assert Ledger(tmp_path / FILE_NAME).results("S", "align") == {"a": 1}
    may_end.set()
    with pytest.raises(OSError, match="full"):
        checkpoint.sync()


def test_settings_may_change_only_where_no_work_rests_on_them(tmp_path):
    checkpoint = Checkpoint(tmp_path)
    checkpoint.agree(
        "S",
        {
            "first": Basis({"-a": 1}, {}, {}),
            "second": Basis({"-b": 1}, {}, {}),
            "third": Basis({"-c": 1}, {}, {}),
        },
    )
    checkpoint.record(Key("S", "second", "x"), None)
    checkpoint.agree(
        "S",
        {
            "first": Basis({"-a": 1}, {}, {}),
            "second": Basis({"-b": 1}, {}, {}),
            "third": Basis({"-c": 2}, {}, {}),
        },
    )
    with pytest.raises(UsageError, match="-a was 1 and is now 2"):
        checkpoint.agree(
            "S",
            {
                "first": Basis({"-a": 2}, {}, {}),
                "second": Basis({"-b": 1}, {}, {}),
                "third": Basis({"-c": 2}, {}, {}),
            },
        )


def test_a_later_checkpoint_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mpiseq.engine.checkpoint.VERSION", 99)
        Checkpoint(tmp_path).close()
    with pytest.raises(InputError, match="later mpiseq"):
        Checkpoint(tmp_path)


def test_a_checkpoint_of_version_1_says_so_until_a_task_is_added(tmp_path, monkeypatch):
    def versions():
        entries = map(json.loads, (tmp_path / FILE_NAME).read_text().splitlines())
        return [entry["version"] for entry in entries if "version" in entry]

    with monkeypatch.context() as patch:
        patch.setattr("mpiseq.engine.checkpoint.VERSION", 1)
        Checkpoint(tmp_path).close()
    checkpoint = Checkpoint(tmp_path)
    assert versions() == [1]
    for task in "ab":
        checkpoint.record(Key("g", "s", task), 1)
    checkpoint.close()
    assert versions() == [1, 2]


def test_the_store_notices_damage(tmp_path):
    store = Store(tmp_path, "w")
    first, second, third = store.append("S", "log", b"first", b"second", b"third")
    path = tmp_path / first["file"]
    (other,) = store.append("S", "other", b"other")
    assert store.read_all([third, other, first]) == [b"third", b"other", b"first"]
    assert (store.take_bytes_written(), store.take_bytes_written()) == (21, 0)
    path.write_bytes(b"firstsecOndthi")
    for damaged in (second, third):
        with pytest.raises(DamageError):
            store.read_all([first, damaged])
    assert store.read(first) == b"first"
    assert not store.is_intact(second) and not store.is_intact(third)
    path.unlink()
    with pytest.raises(DamageError, match="missing or damaged"):
        store.read(first)


@pytest.mark.parametrize("memory", [10, 10**6])
def test_partitions_keep_their_pieces_in_order(memory, tmp_path):
    partitions = Partitions(3, memory, tmp_path)
    for number in range(100):
        partitions.add(number % 3, np.array([number], np.uint8))
    assert [np.concatenate(list(partitions.drain(p))).tolist() for p in range(3)] == [
        list(range(p, 100, 3)) for p in range(3)
    ]


def test_threads_are_a_fair_share_of_cores():
    node = set(range(12))
    assert fair_threads(node, [node] * 3, None) == 4
    assert fair_threads({0, 1}, [{0, 1}, {2, 3, 4}], None) == 2
    assert fair_threads(node, [node] * 2, quota=4.0) == 2
    assert fair_threads({0}, [{0}] * 7, None) == 1
