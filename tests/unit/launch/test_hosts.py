"""Lists of hosts, and spreading ranks over them."""

import random
import socket

import pytest

from mpiseq.errors import UsageError
from mpiseq.launch import hosts as host_lists


def test_a_host_that_hangs_counts_as_lost(monkeypatch):
    monkeypatch.setattr(host_lists, "SECONDS_TO_ANSWER", 1)
    probes = {"hung": ["sleep", "1000"], "well": host_lists.ANSWER}
    assert host_lists.failed_probes(probes) == {"hung": "no answer in 1 s"}


def test_a_probe_that_exits_with_0_but_never_ran_has_failed():
    like_srun = ["sh", "-c", "echo 'srun: Job step aborted' >&2"]
    assert host_lists.failed_probes({"node": like_srun}) == {"node": "srun: Job step aborted"}


def test_host_files_of_each_launcher_are_read(tmp_path):
    path = tmp_path / "hosts"
    path.write_bytes(b"\xef\xbb\xbfa:2\r\n# spare\r\n\r\nb.lan slots=4 max_slots=8 # large\r\nc\r\nc")
    assert host_lists.read_hostfile(path) == {"a": 2, "b.lan": 4, "c": 2}


@pytest.mark.parametrize("entry", ["-v", "a b", "a:0", "a:", ""])
def test_a_malformed_host_is_refused(entry):
    with pytest.raises(UsageError, match="--hosts"):
        host_lists.parse_hosts([entry], "--hosts")


def test_ranks_are_spread_in_proportion_with_this_host_first():
    rng = random.Random(1)
    for _ in range(300):
        names = [f"node-{number}" for number in range(rng.randrange(6))] + [socket.gethostname()]
        slots, ranks = {name: rng.randint(1, 9) for name in names}, rng.randint(1, 40)
        placed = host_lists.spread(ranks, slots)
        assert sum(placed.values()) == ranks
        assert next(iter(placed)) == socket.gethostname()
        for name in names:
            assert abs(placed.get(name, 0) - ranks * slots[name] / sum(slots.values())) < 1
