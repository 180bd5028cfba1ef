"""Locks between jobs, also on file systems that have none."""

import contextlib
import errno
import fcntl
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

# Lustre without its `flock` option gives the first, and Cray's DVS the last: the kernel's own ENOTSUPP.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)
_SECONDS_BETWEEN_TRIES = 0.1
_SECONDS_OF_LEASE = 30.0


class Busy(Exception):
    """Another process holds the lock."""


def flock(file: IO[bytes], operation: int) -> bool:
    """Lock a file until it is closed. False if its file system has no locks."""
    try:
        fcntl.flock(file, operation)
    except BlockingIOError:
        raise Busy from None
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return False
        raise
    return True


@contextlib.contextmanager
def exclusive(path: Path, patience: float = math.inf) -> Iterator[IO[bytes]]:
    """Gives the file, open for appending. Raises Busy after `patience` seconds."""
    with path.open("a+b") as file, contextlib.ExitStack() as held:
        if not _flock_within(file, patience):
            held.enter_context(_lease(path.with_name(f".{path.name.lstrip('.')}.lease"), patience))
        yield file


def is_surely_free(path: Path) -> bool:
    """Of holders on this host. Whether other hosts' locks show depends on how the folder is mounted."""
    with contextlib.suppress(Busy, OSError), path.open("rb") as file:
        return flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    return False


def _flock_within(file: IO[bytes], patience: float) -> bool:
    deadline = time.monotonic() + patience
    while True:
        try:
            return flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except Busy:
            if time.monotonic() >= deadline:
                raise
        time.sleep(_SECONDS_BETWEEN_TRIES)


@contextlib.contextmanager
def _lease(path: Path, patience: float) -> Iterator[None]:
    """A file that its holder keeps touching. That one on another host has died shows only after a whole lease."""
    import filelock

    lease = filelock.SoftFileLease(path, lease_duration=_SECONDS_OF_LEASE, thread_local=False)
    try:
        timeout = -1 if patience == math.inf else patience + _SECONDS_OF_LEASE
        lease.acquire(timeout, poll_interval=_SECONDS_BETWEEN_TRIES)
    except filelock.Timeout:
        raise Busy from None
    try:
        yield
    finally:
        lease.release()
