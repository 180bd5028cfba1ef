"""Whether the hosts suit a job. These checks cost a few system calls, so every job makes them."""

import enum
import os
import socket
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mpiseq.errors import ResourceError
from mpiseq.system import resources
from mpiseq.system.budget import MIB, SMALLEST_HONOURED_MEMORY
from mpiseq.system.folders import Disk, disk_of

_GIB = 1 << 30
_HOSTS_NAMED = 5


class Verdict(enum.Enum):
    OK = "ok"
    NOTE = "note"
    """Worth knowing, but not before every job."""
    WARNING = "warning"
    PROBLEM = "problem"
    """It would stop a job."""


class Finding(NamedTuple):
    topic: str
    verdict: Verdict
    fact: str
    remedy: str = ""

    def raise_if_problem(self) -> None:
        if self.verdict is Verdict.PROBLEM:
            raise ResourceError(f"{self.fact}. {self.remedy}")


class RankView(NamedTuple):
    """What a rank sees of its host."""

    host: str
    cores: set[int]
    launcher_cores: set[int]
    quota: float | None
    memory_limit: int
    out: Disk
    scratch: Disk
    scratch_is_chosen: bool
    shared_memory: Disk

    @classmethod
    def here(cls, out: Path, scratch: Path | None) -> "RankView":
        return cls(
            socket.gethostname(),
            resources.usable_cores(),
            # Only Open MPI binds unasked. The parent of a Slurm task may have cores that the job does not.
            os.sched_getaffinity(os.getppid() if "OMPI_COMM_WORLD_SIZE" in os.environ else 0),
            resources.cpu_quota(),
            resources.memory_limit(),
            disk_of(out),
            disk_of(scratch or Path(tempfile.gettempdir())),
            scratch is not None,
            disk_of(Path("/dev/shm")),
        )


def check_hosts(
    views: Sequence[RankView], threads: int | None, memory: int | None
) -> dict[str, list[Finding]]:
    """The findings on each host, for these values of --threads and --memory."""
    by_host: dict[str, list[RankView]] = {}
    for view in views:
        by_host.setdefault(view.host, []).append(view)
    return {
        host: [
            _check_binding(ranks, threads),
            *_check_memory(ranks, threads or 1, memory),
            _check_disk("OUT", ranks[0].out, "-o"),
            _check_scratch(ranks[0]),
            _check_shared_memory(ranks[0].shared_memory),
        ]
        for host, ranks in by_host.items()
    }


def warnings_for_job(findings: dict[str, list[Finding]]) -> list[str]:
    """One for each remedy, however many hosts need it. A job reports a problem itself, if it meets one."""
    alike: dict[tuple[str, str], dict[str, Finding]] = {}
    for host, found in findings.items():
        for finding in found:
            if finding.verdict is Verdict.WARNING:
                alike.setdefault((finding.topic, finding.remedy), {})[host] = finding
    warnings = []
    for by_host in alike.values():
        first, *others = by_host
        likewise = f" (likewise on {name_hosts(others)})" if others else ""
        warnings.append(f"on {first}, {by_host[first].fact}{likewise}. {by_host[first].remedy}")
    return warnings


def check_sharing(out: Path, owner: str, blind_hosts: Iterable[str]) -> Finding:
    """`blind_hosts` do not see what `owner` wrote in `out`."""
    if blind := name_hosts(blind_hosts):
        fact = f"{out.absolute()} on {owner} is missing, read-only or another folder on {blind}"
        return Finding(
            "OUT", Verdict.PROBLEM, fact, "Give -o a folder that all hosts share under the same path."
        )
    return Finding("OUT", Verdict.OK, f"all hosts share {out.absolute()}")


def check_aligner(name: str, obstacles: Mapping[str, str | None]) -> Finding:
    """`obstacles` has, for each host, why the aligner cannot run there."""
    if found := {host: obstacle for host, obstacle in obstacles.items() if obstacle}:
        fact = f"{name} cannot run on {name_hosts(found)}: {'; '.join(dict.fromkeys(found.values()))}"
        return Finding(name, Verdict.PROBLEM, fact, "Use --aligner bwa-mem, which needs bwa, or other hosts.")
    return Finding(name, Verdict.OK, "it can run here")


def name_hosts(hosts: Iterable[str]) -> str:
    return listed(list(dict.fromkeys(hosts)), _HOSTS_NAMED)


def amount(size: float) -> str:
    return f"{size / _GIB:,.1f} GiB" if size >= _GIB else f"{size / MIB:,.1f} MiB"


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(number: float, noun: str) -> str:
    return f"{number:,g} {noun}{'s' * (number != 1)}"


def _check_binding(ranks: Sequence[RankView], threads: int | None) -> Finding:
    used = set().union(*(rank.cores for rank in ranks))
    narrowest = min(len(rank.cores) for rank in ranks)
    offered = len(ranks[0].launcher_cores | used)
    cores = min(len(used), ranks[0].quota or len(used))
    unbind = "Give mpirun `--bind-to none`, or srun a larger --cpus-per-task."
    if threads and narrowest < threads:
        fact = f"a rank may use only {counted(narrowest, 'core')}, but --threads is {threads}"
        is_bound = narrowest < (os.cpu_count() or 1)
        return Finding("binding", Verdict.WARNING, fact, unbind if is_bound else "Lower --threads.")
    if not threads and len(used) < offered:
        fact = f"the launcher has bound the ranks to {len(used)} of {offered} cores"
        return Finding("binding", Verdict.WARNING, fact, unbind)
    fact = f"{counted(len(ranks), 'rank')} on {counted(cores, 'core')}"
    if len(ranks) * (threads or 1) > max(cores, 1):
        return Finding(
            "binding", Verdict.NOTE, fact, "Threads beyond the cores cost memory and gain nothing."
        )
    return Finding("binding", Verdict.OK, fact)


def _check_memory(ranks: Sequence[RankView], threads: int, memory: int | None) -> Iterator[Finding]:
    limit, least = max(rank.memory_limit for rank in ranks), threads * SMALLEST_HONOURED_MEMORY
    if memory and memory < least:
        fact = f"--memory is below {amount(least)}, the least that {counted(threads, 'thread')} can keep to"
        yield Finding("memory", Verdict.WARNING, fact, "Allow 256M for each thread.")
    needed = len(ranks) * max(memory or 0, least)
    if needed > limit:
        fact = f"{counted(len(ranks), 'rank')} may take {amount(needed)}, but the limit is {amount(limit)}"
        remedy = "Lower --memory, --threads or the ranks per host, or ask for more memory."
        yield Finding("memory", Verdict.WARNING, fact, remedy)
    else:
        yield Finding("memory", Verdict.OK, f"the limit is {amount(limit)}")


def _check_disk(topic: str, disk: Disk, option: str) -> Finding:
    if not disk.is_writable:
        return Finding(
            topic, Verdict.PROBLEM, f"cannot write to {disk.folder}", f"Give {option} another folder."
        )
    fact = f"{disk.folder} has {amount(disk.free)} free of {amount(disk.size)}"
    remedy = f"Free some space, or give {option} another folder."
    if not disk.size:  # Some network filesystems tell no sizes.
        return Finding(topic, Verdict.OK, f"{disk.folder} can be written to")
    if not disk.free:
        return Finding(topic, Verdict.PROBLEM, fact, remedy)
    if disk.free < min(max(_GIB, disk.size // 20), 100 * _GIB):
        return Finding(topic, Verdict.WARNING, fact, remedy)
    return Finding(topic, Verdict.OK, fact)


def _check_scratch(view: RankView) -> Finding:
    finding = _check_disk("scratch", view.scratch, "--scratch")
    if finding.verdict is Verdict.OK and view.scratch_is_chosen and view.scratch.filesystem == "tmpfs":
        fact = f"{view.scratch.folder} is in memory, so its files count against the limit"
        return Finding("scratch", Verdict.WARNING, fact, "Give --scratch a folder on a disk.")
    return finding


def _check_shared_memory(disk: Disk) -> Finding:
    """Only a note, because a job warns when it knows that its own index does not fit."""
    topic, without = "shared memory", "Otherwise, with --aligner bwa-mem, each thread loads a copy."
    if not disk.is_writable:
        return Finding(topic, Verdict.NOTE, f"cannot write to {disk.folder}", f"Mount it. {without}")
    fact = f"{disk.folder} has {amount(disk.free)} free"
    if disk.free < _GIB:
        return Finding(
            topic, Verdict.NOTE, fact, f"Enlarge it (Docker's --shm-size) to hold the index. {without}"
        )
    return Finding(topic, Verdict.OK, fact)
