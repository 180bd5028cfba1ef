"""`bwa mem`."""

from pathlib import Path

from mpiseq.formats.fastq.reads import Reads
from mpiseq.system.children import run_tool
from mpiseq.tools.aligners.bwa import Bwa
from mpiseq.tools.aligners.bwa_options import parse_mem_options


class BwaMem(Bwa):
    name = "bwa-mem"
    can_share_index = True

    def _check_options(self) -> None:
        parse_mem_options(self._arguments)

    def _run(self, reads: Reads, folder: Path) -> bytes:
        one_batch = ["-K", str(reads.bases + 1)]
        pairing = ["-p"] if reads.paired else []
        command = [self.program, "mem", *self._arguments, *one_batch, *pairing, str(self._prefix), "-"]
        return run_tool(command, reads.text.tobytes())
