"""Counting bytes and waits."""

import os
import random
import threading
import time
from pathlib import Path

import pytest

from mpiseq.engine.store import Store
from mpiseq.system import traffic
from mpiseq.system.spill import SpillFile


@pytest.fixture(autouse=True)
def from_zero(monkeypatch):
    monkeypatch.setattr(traffic, "_out", None)
    traffic.take()


def kernels_counts():
    """This thread's bytes read and written, and the size of that answer."""
    text = Path("/proc/thread-self/io").read_text()
    return int(text.split()[1]), int(text.split()[3]), len(text)


@pytest.mark.parametrize("seed", range(3))
def test_the_store_counts_what_the_kernel_does(tmp_path, seed):
    rng, store = random.Random(seed), Store(tmp_path, "launch-0")
    contents = [rng.randbytes(int(2 ** rng.uniform(0, 21))) for _ in range(12)]
    read_before, written_before, answer = kernels_counts()
    blobs = store.append("group", "name", *contents)
    assert store.read_all(blobs) == list(map(store.read, blobs)) == contents
    with store.open(blobs[-1]) as file:
        assert file.read() == contents[-1]
    read, written, _ = kernels_counts()
    assert traffic.take().bytes == {
        "out_read": read - read_before - answer,
        "out_written": written - written_before,
    }


def test_spilling_counts_by_where_the_folder_is(tmp_path):
    def spill(folder):
        folder.mkdir()
        file = SpillFile(folder)
        file.write(bytes(100))
        assert file.read(10, 30) == bytes(30)
        file.close()
        assert not list(folder.iterdir())
        return traffic.take().bytes

    traffic.set_out(tmp_path / "out")
    assert spill(tmp_path / "other") == {"scratch_written": 100, "scratch_read": 30}
    in_out = {"out_written": 100, "spill_written": 100, "out_read": 30, "spill_read": 30}
    assert spill(tmp_path / "out") == spill(tmp_path / "out" / "scratch") == in_out


def test_a_slow_read_is_a_wait_and_computing_is_none(tmp_path):
    def feed():
        with (tmp_path / "pipe").open("wb"):
            is_reading.wait()
            time.sleep(0.2)

    os.mkfifo(tmp_path / "pipe")
    is_reading = threading.Event()
    threading.Thread(target=feed).start()
    with traffic.reader(tmp_path / "pipe", traffic.INPUT_READ) as file:
        is_reading.set()
        assert file.read() == b""
    start = time.monotonic()
    with traffic.waiting(traffic.OUT_READ):
        end = time.thread_time() + 0.1
        while time.thread_time() < end:
            pass
    waits = traffic.take().wait_seconds
    assert waits["input_read"] > 0.1
    assert waits.get("out_read", 0) < time.monotonic() - start - 0.09
