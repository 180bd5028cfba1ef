"""minimap2."""

import re
from pathlib import Path

from mpiseq.formats.fastq.reads import Reads
from mpiseq.reference import Progress, ToolIndex, ensure_tool_index
from mpiseq.system.children import run_tool
from mpiseq.tools.aligners.program import Program, write_mates

# An index in several parts would give each read a primary record for each part.
_ONE_PART = ("-I", "1000G")


class Minimap2(Program):
    """One process has all of a rank's threads, as its index is large and threads do not change its result."""

    name = executable = "minimap2"
    version_pattern = r"^(\d+\.\d\S*)$"
    index_copy_per = "rank"
    chunk_share = 1 / 4
    tasks_at_once = 1
    refused_options = {  # noqa: RUF012
        **dict.fromkeys(["-d", "-I", "--split-prefix"], "mpiseq builds the index"),
        "-t": "use --threads",
        "-o": "use -o",
        "-R": "use --read-group",
        "--sam-hit-only": "use --drop-unmapped",
    }

    @classmethod
    def index_memory(cls, bases: int) -> int:
        return 4 * bases

    @property
    def _tuning(self) -> list[str]:
        has_preset = any(re.match("-[acLY]*x", word) for word in self._arguments)
        return [*(() if has_preset else ("-x", "sr")), *self._arguments]

    def ensure_index(self, threads: int, progress: Progress, memory: int | None = None) -> ToolIndex:
        def build(prefix: Path) -> None:
            fasta = self._reference.fasta
            run_tool([self.program, *self._tuning, *_ONE_PART, "-t", str(threads), "-d", prefix, fasta])

        return ensure_tool_index(self._reference, self.name, [self.version, *self._tuning], build, progress)

    def _run(self, reads: Reads, folder: Path) -> bytes:
        # It would pair single reads that share a name with their neighbour.
        pairing = [] if reads.paired else ["--frag=no"]
        options = ["-a", *self._tuning, *pairing, "-t", str(self._threads)]
        return run_tool([self.program, *options, self._prefix, *write_mates(reads, folder)])
