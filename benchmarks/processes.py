"""Finding the processes of a running job, and what they hold."""

import contextlib
import os
from pathlib import Path

_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK")
_FORKED_WITHOUT_EXEC = 0x40


def children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # That thread has ended.
                found += map(int, listing.read_text().split())
    return found


def descendants(pid: int) -> list[int]:
    return [process for child in children(pid) for process in (child, *descendants(child))]


def ranks_under(pid: int) -> dict[int, int]:
    """The process id of each rank, by rank."""
    ranks: dict[int, int] = {}
    for process in descendants(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{process}/cmdline").read_text().split("\0")[1:3] == ["-m", "mpiseq"]:
                for variable in Path(f"/proc/{process}/environ").read_text().split("\0"):
                    name, _, value = variable.partition("=")
                    if name in _RANK_VARIABLES:
                        ranks.setdefault(int(value), process)
    return ranks


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def rank_memory(rank: int) -> int:
    """The private bytes of a rank's process and its children. That leaves out the index and libraries."""
    return sum(map(_private_bytes, [rank, *children(rank)]))


def node_memory(pid: int) -> int:
    """The private bytes of a process and all below it, and once, the shared memory of the one that maps most."""
    processes = [pid, *descendants(pid)]
    return sum(map(_private_bytes, processes)) + max(_resident(one, "RssShmem:") for one in processes)


def disk_held(folder: Path, pid: int) -> int:
    """The bytes of the files under a folder, with those that a process's descendants have open but deleted."""
    paths = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    for process in descendants(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            for descriptor in Path(f"/proc/{process}/fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    if descriptor.readlink().is_relative_to(folder.resolve()):
                        paths.append(descriptor)
    blocks = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = path.stat()
            blocks[status.st_ino] = status.st_blocks
    return 512 * sum(blocks.values())


def _private_bytes(pid: int) -> int:
    return _resident(pid, "RssAnon:")


def _resident(pid: int, kind: str) -> int:
    """Nothing for a child that has not yet replaced its parent's image, whose pages it shares."""
    try:
        # In this order, or a child that replaced the image in between would count with its parent's size.
        flags = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6])
        words = Path(f"/proc/{pid}/status").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    if kind not in words or flags & _FORKED_WITHOUT_EXEC:
        return 0
    return int(words[words.index(kind) + 1]) * 1024
