"""`bwa bwasw`."""

from pathlib import Path

import numpy as np

from mpiseq.arrays import U32
from mpiseq.formats.bam.records import SECONDARY, Records
from mpiseq.formats.fastq.reads import Reads
from mpiseq.system.children import run_tool
from mpiseq.tools.aligners import _templates
from mpiseq.tools.aligners.bwa import Bwa
from mpiseq.tools.aligners.program import write_mates


class BwaSw(Bwa):
    name = "bwa-sw"
    chunk_share = 1 / 100
    refused_options = {  # noqa: RUF012
        "-t": "use --threads",
        "-f": "use -o",
        "-C": "mpiseq drops the comments of reads",
    }

    def _run(self, reads: Reads, folder: Path) -> bytes:
        # Without -M, every part of a chimeric read is a primary record.
        files = write_mates(reads, folder)
        return run_tool([self.program, "bwasw", "-M", *self._arguments, self._prefix, *files])

    def _match(self, records: Records, reads: Reads) -> tuple[Records, U32]:
        if reads.paired:
            # It flags an unmapped mate as a single read, and does not say where a chimeric mate lies.
            records = Records(records.data.copy(), records.offsets)
            primaries = np.append(np.flatnonzero(records.flags() & SECONDARY == 0), len(records))
            _templates.link_mates(records.data, records.offsets, primaries)
        return super()._match(records, reads)
