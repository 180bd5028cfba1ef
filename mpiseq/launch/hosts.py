"""Lists of hosts: reading them, sharing ranks among them, and finding those that still answer."""

import re
import socket
import subprocess
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from mpiseq.errors import InputError, UsageError
from mpiseq.formats.text import read_lines
from mpiseq.system.children import child

SECONDS_TO_ANSWER = 20.0
ANSWER = ("echo", "1")
"""A probe must print something, because srun may exit with 0 when its tasks could not be launched."""

_PROBES_AT_ONCE = 128
# MPICH's `host:4` and Open MPI's `host slots=4`. No name starts with a dash, which ssh would take for an option.
_ENTRY = re.compile(r"(\w[\w.-]*)(?:(?::|\s+slots=)([1-9]\d*))?(?:\s+max[_-]slots=\d+)?", re.ASCII)


def parse_hosts(entries: Iterable[str], origin: str) -> dict[str, int]:
    """Each host's slots. A name that is repeated, as in PBS's node file, counts each time."""
    slots: Counter[str] = Counter()
    for entry in filter(None, map(str.strip, entries)):
        if not (parts := _ENTRY.fullmatch(entry)):
            raise UsageError(f"{origin}: expected HOST, HOST:SLOTS or `HOST slots=SLOTS`, not {entry!r}.")
        slots[parts[1]] += int(parts[2] or 1)
    if not slots:
        raise UsageError(f"{origin} names no host.")
    return dict(slots)


def read_hostfile(path: Path) -> dict[str, int]:
    try:
        lines = read_lines(path)
    except InputError as error:
        raise UsageError(f"--hostfile: {error}") from error
    return parse_hosts((line.partition("#")[0] for line in lines), f"--hostfile {path}")


def is_this_host(host: str) -> bool:
    name = socket.gethostname()
    return host in ("localhost", "127.0.0.1", name, name.partition(".")[0]) or host.startswith(f"{name}.")


def spread(ranks: int, slots: Mapping[str, int]) -> dict[str, int]:
    """Each host's ranks, in proportion to its slots. This host comes first, because rank 0 reads its pipes."""
    total = sum(slots.values())
    placed, slots_so_far, ranks_so_far = {}, 0, 0
    for host in sorted(slots, key=lambda host: not is_this_host(host)):
        slots_so_far += slots[host]
        if share := -(-ranks * slots_so_far // total) - ranks_so_far:
            placed[host] = share
            ranks_so_far += share
    return placed


def failed_probes(probes: Mapping[str, Sequence[str]], seconds: float | None = None) -> dict[str, str]:
    """Run each host's command, all at once. Returns why each that failed did so."""
    ask = partial(_why_it_fails, seconds=seconds or SECONDS_TO_ANSWER)
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        reasons = dict(zip(probes, pool.map(ask, probes.values()), strict=True))
    return {host: reason for host, reason in reasons.items() if reason}


def _why_it_fails(command: Sequence[str], seconds: float) -> str | None:
    with child(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as probe:
        try:
            answer, errors = probe.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            return f"no answer in {seconds:g} s"
    if answer and probe.returncode == 0:
        return None
    said = errors.decode(errors="replace").strip()
    return said.splitlines()[-1] if said else f"{command[0]} exited with status {probe.returncode}"
