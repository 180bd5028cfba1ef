"""The names under which aligners load an index, and stock bwa's one copy of it in /dev/shm.

bwa and bwa-mem3 look for an index in shared memory by its base name alone, and would silently align to
anyone's `ref.fa`. So every launch loads its index under a name of its own, shared or not.

A launch that shares bwa's has a folder of that name in /dev/shm, with links to the index, and holds a lock on it.
The kernel drops the lock when the job dies, which is how later jobs know what they may reclaim.
"""

import contextlib
import fcntl
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mpiseq.errors import ResourceError, ToolError
from mpiseq.reference import registry
from mpiseq.reference.ensure import Index
from mpiseq.reference.layout import IndexKind, part
from mpiseq.reference.prepared import PreparedReference
from mpiseq.system.checks import amount
from mpiseq.system.children import run_tool
from mpiseq.system.folders import comes_into_view
from mpiseq.system.resources import memory_limit

_SHM = Path("/dev/shm")
_SEGMENT = "bwaidx-"
_REGISTRY = "bwactl"
# Older releases staged bwa-mem3's index here too, so its semaphore and segments may be left.
_SEMAPHORE = "sem.bwactl_lock"
_LAUNCH_NAME = re.compile(r"mpiseq-[0-9a-f]{16}-bwa(-mem2)?-[0-9a-f]{16}")
_REMEDY = "use the bwa-mem3 aligner"


class SharingError(ResourceError):
    """The index cannot be put in shared memory. Private copies may still fit."""


def check_can_share(reference: PreparedReference) -> None:
    """Raise SharingError if this node cannot share bwa's index, built or not."""
    size = IndexKind.BWA.memory(reference.length)
    try:
        check_copies_fit(reference, IndexKind.BWA.value, size, 2)  # `bwa shm` loads it, then copies it.
    except ResourceError as error:
        raise SharingError(f"to be shared, {error}") from error
    with _node_lock():
        _reclaim()
        _check_can_stage(size)


def check_copies_fit(
    reference: PreparedReference, name: str, size: int, copies: int, fewer: str = ""
) -> None:
    """Refuse that many copies of an index if this node cannot hold them. `fewer` says how to have fewer."""
    limit = memory_limit()
    if size * copies > limit:
        remedy = "Ask for more memory (Slurm's --mem, Docker's --memory)"
        if size <= limit and fewer:
            remedy += f", or {fewer}"
        raise ResourceError(
            f"the {name} index of {reference.source.name} needs {amount(size * copies)} of memory, "
            f"but this job has {amount(limit)} on {os.uname().nodename}. {remedy}."
        )


@contextlib.contextmanager
def private_index(index: Index, reference: PreparedReference) -> Iterator[Path]:
    """A prefix from which each process on this node loads a copy of its own."""
    with tempfile.TemporaryDirectory(prefix="mpiseq-index-") as folder:
        yield _link(index, reference, Path(folder, _launch_name(index, reference)))


@contextlib.contextmanager
def shared_index(index: Index, reference: PreparedReference, *, bwa: str) -> Iterator[Path]:
    """A prefix from which every `bwa` on this node attaches to one copy. One rank per node enters this."""
    name = _launch_name(index, reference)
    with contextlib.ExitStack() as launch:
        launch.callback(reclaim_shared_indexes)
        with _node_lock():
            _reclaim()
            _check_can_stage(index.size)
            (_SHM / name).mkdir(0o700)
            launch.enter_context(_locked(_SHM / name))
            prefix = _link(index, reference, _SHM / name / name)
            # Freed at once on the way out, although another job's staging may hold up the rest.
            launch.callback((_SHM / f"{_SEGMENT}{name}").unlink, missing_ok=True)
            try:
                run_tool([bwa, "shm", prefix], cwd=prefix.parent)
            except ToolError as error:
                raise SharingError(
                    f"cannot put the index in {_SHM} on {os.uname().nodename}: {error}\n"
                    f"Free some memory there, or {_REMEDY}."
                ) from error
            registry.drop_entries(_SHM / _REGISTRY, _is_dead_entry, unused=name.encode())
        yield prefix


def _launch_name(index: Index, reference: PreparedReference) -> str:
    return f"mpiseq-{reference.digest[:16]}-{index.kind.value}-{secrets.token_hex(8)}"


def _link(index: Index, reference: PreparedReference, prefix: Path) -> Path:
    targets = {suffix: part(index.prefix, suffix) for suffix in index.kind.suffixes}
    if reference.alt:
        targets[".alt"] = reference.alt
    for suffix, target in targets.items():
        if not (comes_into_view(target) and os.access(target, os.R_OK)):
            raise ResourceError(
                f"cannot read {target} on {os.uname().nodename}. "
                "Keep the reference and --index-dir in folders that every node can read."
            )
        part(prefix, suffix).symlink_to(target)
    # pybwa wants the dictionary where GATK would look for it.
    part(prefix, ".dict").symlink_to(reference.fasta.with_suffix(".dict"))
    return prefix


def _check_can_stage(size: int) -> None:
    host = os.uname().nodename
    # Even if we may write to it: its owner could change what our aligners read.
    if os.path.lexists(_SHM / _REGISTRY) and not _is_ours(_SHM / _REGISTRY):
        raise SharingError(
            f"cannot share the index on {host}: {_SHM / _REGISTRY} belongs to another user. "
            f"Ask for a node of your own, or {_REMEDY}."
        )
    free = shutil.disk_usage(_SHM).free
    if size > free:
        raise SharingError(
            f"the index needs {amount(size)} in {_SHM} on {host}, which has {amount(free)} free. "
            f"Enlarge it (Docker's --shm-size), or {_REMEDY}."
        )


def reclaim_shared_indexes() -> None:
    # Another user may hold the lock for long, so only those wait who may have something to reclaim.
    if any(_is_ours(path) for pattern in ("*bwactl*", "*mpiseq-*-bwa-*") for path in _SHM.glob(pattern)):
        with contextlib.suppress(SharingError), _node_lock():
            _reclaim()


def _reclaim() -> None:
    """Remove what this user's ended launches left. The caller holds the node's lock."""
    for path in _SHM.iterdir():
        name = path.name.removeprefix(_SEGMENT)
        if _LAUNCH_NAME.fullmatch(name) and _is_ours(path) and not _is_running(name):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
    # A job killed while staging leaves bwa-mem3's semaphore taken, and the next would wait for ever.
    if _is_ours(_SHM / _SEMAPHORE):
        (_SHM / _SEMAPHORE).unlink(missing_ok=True)
    # Even an empty registry keeps other users from staging.
    if _is_ours(_SHM / _REGISTRY) and not registry.drop_entries(_SHM / _REGISTRY, _is_dead_entry):
        (_SHM / _REGISTRY).unlink(missing_ok=True)


def _is_ours(path: Path) -> bool:
    try:
        return path.lstat().st_uid == os.geteuid()
    except FileNotFoundError:
        return False


def _is_running(name: str) -> bool:
    try:
        with _locked(_SHM / name, fcntl.LOCK_NB):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True


def _is_dead_entry(entry: bytes) -> bool:
    name = os.fsdecode(entry)
    return bool(_LAUNCH_NAME.fullmatch(name)) and not (_SHM / f"{_SEGMENT}{name}").exists()


def _node_lock() -> contextlib.AbstractContextManager[None]:
    """Makes the node's mpiseq jobs take turns. It is on /dev/shm itself, which every user can open."""
    if not os.access(_SHM, os.R_OK | os.W_OK):
        raise SharingError(f"cannot write to {_SHM} on {os.uname().nodename}. Mount it, or {_REMEDY}.")
    return _locked(_SHM)


@contextlib.contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
