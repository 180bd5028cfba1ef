"""What this process may use of its node: memory and cores."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

_PROC = Path("/proc")
_MIB = 1 << 20


def memory_limit() -> int:
    """Bytes for this job on this node: the least of physical memory and the cgroups' and Slurm's limits."""
    limits = [_meminfo("MemTotal"), *_slurm_memory_limits()]
    for group in _cgroups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            limits += [int(word) for word in _words(group / name) if word.isdigit()]
    return min(limits)


def available_memory() -> int:
    """Bytes that can be had now, within the limit and without taking any from other programs."""
    return min(memory_limit(), _meminfo("MemAvailable"))


def out_of_memory_kills() -> int:
    """How many processes the kernel has killed for lack of memory: in this job if a cgroup counts them, or at all."""
    groups = list(_cgroups("memory"))
    # Each step of a Slurm job has a cgroup. In version 2, their parent counts for all, even after they end.
    counters = [group.parent / "memory.events" for group in groups if group.name.startswith("step_")]
    counters += [group / name for group in groups for name in ("memory.events", "memory.oom_control")]
    for words in map(_words, [*counters, _PROC / "vmstat"]):
        if "oom_kill" in words:
            return int(words[words.index("oom_kill") + 1])
    return 0


def queued_seconds() -> float:
    """How long this process's living threads have been ready to run without a core, if the kernel tells."""
    of_threads = (_words(thread / "schedstat") for thread in _PROC.glob("self/task/*"))
    return sum(int(words[1]) for words in of_threads if words) / 1e9


def usable_cores() -> set[int]:
    return os.sched_getaffinity(0)


@contextlib.contextmanager
def running_on(cores: set[int]) -> Iterator[None]:
    """Moves this thread, and those that it starts, to as many of these cores as its cgroup allows."""
    before = usable_cores()
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def own_cores() -> int:
    """How many threads this process can keep running at once."""
    cores = len(usable_cores())
    return max(1, int(min(cores, cpu_quota() or cores)))


def cpu_quota() -> float | None:
    """The cores' worth of processor time that the cgroups allow, or None if they set no limit."""
    quotas = []
    for group in _cgroups("cpu"):
        version_1 = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        match _words(group / "cpu.max") or version_1:
            case [quota, period] if quota.isdigit():  # "max" and -1 mean no limit.
                quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def _meminfo(field: str) -> int:
    words = _words(_PROC / "meminfo")
    return int(words[words.index(f"{field}:") + 1]) * 1024


def _slurm_memory_limits() -> Iterator[int]:
    # Both are in MiB, and 0 asks for all of the node's memory.
    if per_node := int(os.environ.get("SLURM_MEM_PER_NODE") or 0):
        yield per_node * _MIB
    if per_cpu := int(os.environ.get("SLURM_MEM_PER_CPU") or 0):
        yield per_cpu * _MIB * int(os.environ.get("SLURM_CPUS_ON_NODE") or len(usable_cores()))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and its visible ancestors, in versions 1 and 2."""
    groups = {}
    for line in _lines(_PROC / "self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = Path(path)
        elif controller in controllers.split(","):
            groups["cgroup"] = Path(path)
    for line in _lines(_PROC / "self/mountinfo"):
        _, _, _, root, mount_point, *_, filesystem, _, options = line.split(" ")
        if filesystem not in groups or (filesystem == "cgroup" and controller not in options.split(",")):
            continue
        # A container mounts only its own part of the hierarchy, which starts at `root`.
        for group in (groups[filesystem], *groups[filesystem].parents):
            if group.is_relative_to(root):
                yield mount_point / group.relative_to(root)


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except (FileNotFoundError, PermissionError, ProcessLookupError):  # The last: a thread is just ending.
        return []


def _words(path: Path) -> list[str]:
    return " ".join(_lines(path)).split()
