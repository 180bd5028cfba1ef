"""Running a long command, and sampling what it holds."""

import os
import select
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final

from benchmarks.human.figures import Figures
from benchmarks.pipes import Command
from benchmarks.processes import disk_held, node_memory
from mpiseq.errors import ToolError
from mpiseq.system.children import child

_SAMPLE_SECONDS: Final = 1


def watch(command: Command, folder: Path, each_sample: Callable[[int, float], None] | None = None) -> Figures:
    """Its output goes to standard error. `each_sample` gets its process id and the seconds so far."""
    start, memory, disk = time.perf_counter(), 0, 0
    with child(command, stdout=sys.__stderr__) as process, open(os.pidfd_open(process.pid), "rb") as ending:
        while not select.select([ending], [], [], _SAMPLE_SECONDS)[0]:
            memory = max(memory, node_memory(process.pid))
            disk = max(disk, disk_held(folder, process.pid))
            if each_sample:
                each_sample(process.pid, time.perf_counter() - start)
        wall = time.perf_counter() - start
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise ToolError(f"{' '.join(map(str, command))} ended with status {process.returncode}")
    return {
        "wall_seconds": wall,
        "CPU_seconds": usage.ru_utime + usage.ru_stime,
        "peak_node_memory_bytes": memory,
        "peak_RSS_of_one_process_bytes": usage.ru_maxrss * 1024,
        "peak_disk_bytes": max(disk, disk_held(folder, os.getpid())),
    }
