import os
import subprocess
import sys

import pytest

from mpiseq.system import resources

GIB = 1 << 30


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Describes a node of 64 GiB, 40 of them free, by its cgroup, its mounts and their files."""
    monkeypatch.setattr(resources, "_PROC", tmp_path)
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)

    def describe(cgroup="", mounts=(), files=None):
        files = {
            "meminfo": f"MemTotal: {64 << 20} kB\nMemFree: 1 kB\nMemAvailable: {40 << 20} kB",
            "self/cgroup": cgroup,
            "self/mountinfo": "\n".join(
                f"30 20 0:26 {root} {tmp_path / place} rw shared:4 - {filesystem} cgroup {options}"
                for root, place, filesystem, options in mounts
            ),
            **(files or {}),
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    return describe


def test_a_bare_node_gives_its_physical_memory(node):
    node()
    assert resources.memory_limit() == 64 * GIB
    assert resources.available_memory() == 40 * GIB
    assert resources.cpu_quota() is None


def test_version_2_limits_of_ancestors_count(node):
    files = {
        "v2/job/memory.max": 8 * GIB,
        "v2/job/cpu.max": "250000 100000",
        "v2/job/step/memory.max": "max",
        "v2/job/step/cpu.max": "max 100000",
        "v2/other/memory.max": GIB,
    }
    node("0::/job/step", [("/", "v2", "cgroup2", "rw")], files)
    assert resources.memory_limit() == resources.available_memory() == 8 * GIB
    assert resources.cpu_quota() == 2.5


def test_version_1_limits_inside_a_container(node):
    mounts = [
        ("/docker/a", "memory", "cgroup", "rw,memory"),
        ("/docker/a", "cpu", "cgroup", "rw,cpu,cpuacct"),
    ]
    files = {
        "memory/memory.limit_in_bytes": 2 * GIB,
        "memory/b/memory.limit_in_bytes": 9223372036854771712,
        "cpu/cpu.cfs_quota_us": 50000,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/b/cpu.cfs_quota_us": -1,
        "cpu/b/cpu.cfs_period_us": 100000,
    }
    node("5:cpuset:/\n4:memory:/docker/a/b\n3:cpu,cpuacct:/docker/a/b", mounts, files)
    assert resources.memory_limit() == 2 * GIB
    assert resources.cpu_quota() == 0.5


def test_kills_in_other_steps_of_a_slurm_job_count_but_not_those_of_other_jobs(node):
    files = {
        "v2/slurm/memory.events": "oom 9\noom_kill 9",
        "v2/slurm/job_7/memory.events": "oom 3\noom_kill 2",
        "v2/slurm/job_7/step_batch/memory.events": "oom 0\noom_kill 0",
        "v2/slurm/job_7/step_batch/user/task_0/memory.events": "oom 0\noom_kill 0",
    }
    node("0::/slurm/job_7/step_batch/user/task_0", [("/", "v2", "cgroup2", "rw")], files)
    assert resources.out_of_memory_kills() == 2


def test_version_1_counts_a_kill_only_in_the_victims_own_cgroup(node):
    files = {
        "v1/job_7/memory.oom_control": "oom_kill_disable 0\noom_kill 0",
        "v1/job_7/step_0/task_0/memory.oom_control": "oom_kill_disable 0\noom_kill 1",
    }
    node("4:memory:/job_7/step_0/task_0", [("/", "v1", "cgroup", "rw,memory")], files)
    assert resources.out_of_memory_kills() == 1


@pytest.mark.parametrize(
    ("variables", "gibibytes"),
    [
        ({"SLURM_MEM_PER_NODE": "4096"}, 4),
        ({"SLURM_MEM_PER_NODE": "0"}, 64),
        ({"SLURM_MEM_PER_CPU": "2048", "SLURM_CPUS_ON_NODE": "6"}, 12),
    ],
)
def test_slurm_limits(node, monkeypatch, variables, gibibytes):
    node()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert resources.memory_limit() == gibibytes * GIB


def test_this_machine():
    assert 0 < resources.memory_limit() <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    core = max(resources.usable_cores())
    script = "from mpiseq.system.resources import usable_cores; print(usable_cores())"
    output = subprocess.check_output(
        [sys.executable, "-c", script], preexec_fn=lambda: os.sched_setaffinity(0, {core}), text=True
    )
    assert output.strip() == str({core})
