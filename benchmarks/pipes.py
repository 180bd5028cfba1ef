"""Pipelines of programs, without a shell."""

import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

from mpiseq.system.children import child, tool_failure

Command: TypeAlias = Sequence[str | Path]


def run_pipelines(*pipelines: Sequence[Command]) -> None:
    """Run all at once, each command feeding the next of its pipeline. Any failure raises ToolError."""
    with ExitStack() as stack:
        started = []
        for commands in pipelines:
            upstream = None
            for number, command in enumerate(commands, 1):
                stderr = stack.enter_context(tempfile.TemporaryFile())
                stdout = subprocess.PIPE if number < len(commands) else subprocess.DEVNULL
                process = stack.enter_context(
                    child(command, stdin=upstream or subprocess.DEVNULL, stdout=stdout, stderr=stderr)
                )
                if upstream:
                    upstream.close()  # Or its writer would never learn that the reader has died.
                upstream = process.stdout
                started.append((command, process, stderr))
        failures = [
            (command, status, stderr) for command, process, stderr in started if (status := process.wait())
        ]
        if failures:
            # A broken pipe only follows from a failure further down.
            raise tool_failure(*min(failures, key=lambda failure: failure[1] == -signal.SIGPIPE))
