"""The checkpoint: an append-only file of JSON lines that says which tasks have finished, and what they left."""

import errno
import fcntl
import json
import os
import time
import zlib
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mpiseq.engine.tasks import Key
from mpiseq.errors import InputError, UsageError
from mpiseq.options import Settings
from mpiseq.system import accounts

FILE_NAME = "checkpoint.jsonl"
VERSION = 1

_FORMAT = "mpiseq checkpoint"
# A line is lost only with the root's host, and only costs its task, so lines are made durable in batches.
_SECONDS_BETWEEN_SYNCS = 5.0
# The ranks of a job that was just killed may take a moment to go.
SECONDS_TO_WAIT_FOR_LOCK = 2.0

_ENCODER = json.JSONEncoder(separators=(",", ":"))
_BEFORE_CHECKSUM = b',"crc32":'


class Ledger:
    """What a checkpoint file says. Reading one takes no lock, so it is safe beside a running job."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._results: defaultdict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        self._settings: dict[tuple[str, str], Settings] = {}
        with path.open("rb") as lines:
            for entry in filter(None, map(_decode, lines)):
                self._apply(entry)

    def knows(self, group: str) -> bool:
        return any(place[0] == group for place in self._settings)

    def results(self, group: str, stage: str) -> Mapping[str, Any]:
        """The result of each finished task, by the task's name."""
        return self._results[group, stage]

    def items(self, group: str | None = None) -> list[tuple[Key, Any]]:
        return [
            (Key(*place, task), result)
            for place, results in self._results.items()
            if group in (None, place[0])
            for task, result in results.items()
        ]

    def _apply(self, entry: dict[str, Any]) -> None:
        match entry:
            case {"version": version} if version > VERSION:
                raise InputError(f"{self.path} was written by a later mpiseq. Upgrade, or use another OUT.")
            case {"done": [group, stage, task], "result": result}:
                self._results[group, stage][task] = result
            case {"discard": [group, stage, task]}:
                self._results[group, stage].pop(task, None)
            case {"stage": [group, stage], "settings": settings}:
                self._settings[group, stage] = settings


class Checkpoint(Ledger):
    """A checkpoint open for writing. Holding one keeps other jobs out of its folder."""

    def __init__(self, folder: Path, seconds_to_wait: float = SECONDS_TO_WAIT_FOR_LOCK) -> None:
        path = folder / FILE_NAME
        self._file = path.open("a+b")
        self._last_sync = 0.0
        # On a shared filesystem a sync is slow, and every rank that wants a task would wait for it.
        self._syncer = ThreadPoolExecutor(1, "checkpoint")
        self._syncing: Future[None] | None = None
        self._lock(folder, time.monotonic() + seconds_to_wait)
        super().__init__(path)
        if self._file.seek(0, os.SEEK_END) == 0:
            self._append({"format": _FORMAT, "version": VERSION})
        elif os.pread(self._file.fileno(), 1, self._file.tell() - 1) != b"\n":
            self._file.write(b"\n")

    def _lock(self, folder: Path, deadline: float) -> None:
        while True:
            try:
                return fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    self._file.close()
                    raise UsageError(
                        f"another job is running in {folder}. Wait for it to end, or use another OUT."
                    ) from None
                time.sleep(0.1)
            except OSError as error:
                if error.errno in (errno.ENOSYS, errno.ENOLCK):  # Lustre mounted without `flock`
                    return None
                raise

    def record(self, key: Key, result: Any, line: bytes | None = None) -> None:
        """`line` is their `done_line`, if that has been made already."""
        self._write(line or done_line(key, result))
        self._results[key.group, key.stage][key.task] = result

    def discard(self, key: Key) -> None:
        self._append({"discard": list(key)})

    def agree(self, group: str, settings_by_stage: Mapping[str, Settings]) -> None:
        """Store each stage's settings, given in running order. Refuses a change that finished work rests on."""
        stages = list(settings_by_stage)
        changed = {}
        differences = []
        unvouched = []
        for place, stage in enumerate(stages):
            old, new = self._settings.get((group, stage)), json.loads(json.dumps(settings_by_stage[stage]))
            if old == new:
                continue
            changed[stage] = new
            if not any(self.results(group, later) for later in stages[place:]):
                continue
            if old is None:  # Their line was damaged, so nothing vouches for the work.
                unvouched += [key for key, _ in self.items(group) if key.stage in stages[place:]]
            else:
                differences += [
                    f"{name} was {json.dumps(old.get(name))} and is now {json.dumps(new.get(name))}"
                    for name in {**old, **new}
                    if old.get(name) != new.get(name)
                ]
        if differences:
            raise cannot_resume(self.path.parent, group, "; ".join(differences))
        for key in unvouched:
            self.discard(key)
        for stage, settings in changed.items():
            self._append({"stage": [group, stage], "settings": settings})

    def clear(self) -> None:
        self._file.truncate(0)
        self._results.clear()
        self._settings.clear()
        self._append({"format": _FORMAT, "version": VERSION})

    def sync(self) -> None:
        self._begin_sync().result()

    def _begin_sync(self) -> Future[None]:
        if self._syncing:
            self._syncing.result()  # The kernel reports a failed write only once.
        self._syncing = self._syncer.submit(
            accounts.charged_to(accounts.SERIAL)(os.fsync), self._file.fileno()
        )
        self._last_sync = time.monotonic()
        return self._syncing

    def close(self) -> None:
        self._syncer.shutdown()
        self._file.close()

    def _append(self, entry: dict[str, Any]) -> None:
        self._write(_encode(entry))
        self._apply(entry)

    def _write(self, line: bytes) -> None:
        self._file.write(line)
        self._file.flush()
        is_due = time.monotonic() - self._last_sync > _SECONDS_BETWEEN_SYNCS
        if is_due and (self._syncing is None or self._syncing.done()):
            self._begin_sync()


def done_line(key: Key, result: Any) -> bytes:
    return _encode({"done": list(key), "result": result})


def cannot_resume(folder: Path, group: str, change: str) -> UsageError:
    return UsageError(
        f"cannot resume {group} in {folder}: {change}. Undo the change, use another OUT, or start over "
        "with --restart."
    )


def _encode(entry: dict[str, Any]) -> bytes:
    text = _ENCODER.encode(entry).encode()
    return b"%b%b%d}\n" % (text[:-1], _BEFORE_CHECKSUM, zlib.crc32(text))


def _decode(line: bytes) -> dict[str, Any] | None:
    """None for a line that is torn or damaged. Its task then counts as unfinished."""
    fields, _, checksum = line.rstrip().rpartition(_BEFORE_CHECKSUM)
    text = fields + b"}"
    return json.loads(text) if fields and checksum == b"%d}" % zlib.crc32(text) else None
