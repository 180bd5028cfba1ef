"""Any program that reads interleaved FASTQ and writes SAM."""

import hashlib
import re
from functools import cached_property
from pathlib import Path

from mpiseq.errors import UsageError
from mpiseq.formats.fastq.reads import Reads
from mpiseq.reference import Progress
from mpiseq.system.children import run_tool
from mpiseq.tools.aligners.program import Program, find_program

_PLACEHOLDER = re.compile(r"\{(input|output|reference|threads)\}")
_SHELL_OPERATORS = {"|", "<", ">", ">>", "2>", "2>&1", "&&", "||", ";"}


class Command(Program):
    name = "command"
    chunk_share = 1 / 25

    def _check_options(self) -> None:
        if self._arguments or self._options.path:
            raise UsageError("with --aligner command, the program and its options go in --aligner-command.")
        if operators := _SHELL_OPERATORS.intersection(self._options.command):
            raise UsageError(
                f"--aligner-command holds {min(operators)}, but no shell runs it. "
                "Use {input} and {output}, or put the pipeline in a script."
            )
        self._placeholders = set(_PLACEHOLDER.findall(" ".join(self._options.command)))
        self.tasks_at_once = 1 if "threads" in self._placeholders else None

    @cached_property
    def program(self) -> str:
        return find_program(self._options.command[0], "Check --aligner-command.")

    @cached_property
    def version(self) -> str:
        """No option makes every program tell its version, so its content stands in."""
        return "sha256:" + hashlib.sha256(Path(self.program).read_bytes()).hexdigest()[:16]

    @classmethod
    def index_memory(cls, bases: int) -> int:
        return 0

    def ensure_index(self, threads: int, progress: Progress, memory: int | None = None) -> None:
        return None

    def _run(self, reads: Reads, folder: Path) -> bytes:
        fastq, sam = folder / "reads.fq", folder / "aligned.sam"
        values = {
            "input": fastq,
            "output": sam,
            "reference": self._reference.source,
            "threads": self._threads,
        }
        words = [
            _PLACEHOLDER.sub(lambda found: str(values[found[1]]), word) for word in self._options.command
        ]
        takes_file = "input" in self._placeholders
        if takes_file:
            fastq.write_bytes(reads.text.data)
        text = run_tool([self.program, *words[1:]], b"" if takes_file else reads.text.tobytes(), sam)
        if "output" not in self._placeholders:
            return text
        return sam.read_bytes() if sam.exists() else b""
