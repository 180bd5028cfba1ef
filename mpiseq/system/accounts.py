"""A rank's CPU time, by what could shorten it. Thread CPU time is used, so other load hardly changes it.

The main thread's time is charged unless it is excused: on the root, work counts as SERIAL until it is
marked as something else, so a new step cannot go unnoticed.
"""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Final

SERIAL: Final = "serial"
"""One rank does it for the whole job."""
PER_RANK: Final = "per_rank"
"""Each rank does its share, but in one thread."""
POLLING: Final = "polling"
"""Looking for messages, and finding none."""
INFLATING: Final = "inflating"
CUTTING: Final = "cutting"
SENDING: Final = "sending"
"""These three are the input: turning files into records, those into chunks, and getting a chunk to its rank."""


class _Open(threading.local):
    account: str | None = None
    since = 0.0


_open = _Open()
_seconds: defaultdict[str, float] = defaultdict(float)
_lock = threading.Lock()


def current() -> str | None:
    return _open.account


def settle(account: str | None) -> None:
    """Charge the calling thread's time since its last change of account to this one instead."""
    now = time.thread_time()
    if account:
        with _lock:
            _seconds[account] += now - _open.since
    _open.since = now


def switch(account: str | None) -> str | None:
    """Charge the calling thread's further time to this account. Returns the one before."""
    before, _open.account = _open.account, account
    settle(before)
    return before


@contextlib.contextmanager
def charged_to(account: str | None) -> Iterator[None]:
    before = switch(account)
    try:
        yield
    finally:
        switch(before)


def take() -> dict[str, float]:
    """What has been charged since the last call."""
    settle(_open.account)
    with _lock:
        taken = dict(_seconds)
        _seconds.clear()
    return taken
