"""The checks before every job."""

from pathlib import Path

import pytest

from mpiseq.system.checks import RankView, check_hosts, warnings_for_job
from mpiseq.system.folders import Disk

GIB = 1 << 30


def disk(free=500 * GIB, size=1000 * GIB, filesystem="xfs"):
    return Disk(Path("/data"), True, free, size, filesystem)


def job_warnings(threads=None, memory=None, **changes):
    """For two hosts with two ranks each."""
    cores = set(range(8))
    view = RankView("", cores, cores, None, 16 * GIB, disk(), disk(), True, disk())._replace(**changes)
    return warnings_for_job(check_hosts([view._replace(host=host) for host in "aabb"], threads, memory))


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"threads": 8, "memory": 8 * GIB},
        {"out": disk(free=200 * GIB, size=1 << 50)},
        {"out": disk(free=0, size=0)},
        {"shared_memory": disk(free=1 << 20)},
        {"scratch": disk(filesystem="tmpfs"), "scratch_is_chosen": False},
    ],
)
def test_a_job_is_not_warned_needlessly(case):
    assert job_warnings(**case) == []


@pytest.mark.parametrize(
    ("case", "text"),
    [
        ({"threads": 4, "cores": {0}}, "only 1 core, but --threads is 4"),
        ({"cores": {0, 1}}, "bound the ranks to 2 of 8 cores"),
        ({"memory": 9 * GIB}, "may take 18.0 GiB, but the limit is 16.0 GiB"),
        ({"threads": 8, "memory": GIB}, "--memory is below 2.0 GiB"),
        ({"out": disk(free=10 * GIB)}, "10.0 GiB free"),
        ({"scratch": disk(filesystem="tmpfs")}, "is in memory"),
    ],
)
def test_a_job_is_warned_once_for_all_hosts(case, text):
    (warning,) = job_warnings(**case)
    assert text in warning and warning.startswith("on a, ") and "(likewise on b)" in warning
