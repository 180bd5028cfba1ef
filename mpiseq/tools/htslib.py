"""Running htslib in a child process."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mpiseq.system.worker_process import WorkerProcess

_thread = threading.local()


def run_in_child(scratch: Path, function: Callable[..., Any], *arguments: object) -> Any:
    """Call a module's function in this thread's own child, because pysam's samtools holds the GIL."""
    worker: WorkerProcess | None = getattr(_thread, "worker", None)
    if worker is None or worker.folder != scratch.absolute():
        if worker:
            worker.close()
        worker = _thread.worker = WorkerProcess(scratch)
    return worker.run(f"{function.__module__}:{function.__name__}", *arguments)


def look_for_references_in(folder: Path) -> None:
    """In a child: enter a folder, and keep htslib from looking for a contig's checksum anywhere else."""
    os.chdir(folder)
    os.environ["REF_PATH"] = "./%s"
    os.environ.pop("REF_CACHE", None)
