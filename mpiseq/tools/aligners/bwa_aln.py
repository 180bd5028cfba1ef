"""`bwa aln`, then `bwa sampe` or `bwa samse`."""

from pathlib import Path

from mpiseq.formats.fastq.reads import Reads
from mpiseq.system.children import run_tool
from mpiseq.tools.aligners.bwa import Bwa
from mpiseq.tools.aligners.program import write_mates


class BwaAln(Bwa):
    """The user's options go to aln, and those after a `--` to sampe or samse."""

    name = "bwa-aln"
    chunk_share = 1 / 50
    refused_options = {  # noqa: RUF012
        "-t": "use --threads",
        "-f": "use -o",
        "-r": "use --read-group",
        "-I": "use --phred64",
        "-b": "mpiseq gives it FASTQ",
        "-Y": "mpiseq drops the comments of reads",
    }

    def _run(self, reads: Reads, folder: Path) -> bytes:
        cut = [*self._arguments, "--"].index("--")
        files = write_mates(reads, folder)
        hits = [file.with_suffix(".sai") for file in files]
        for file, sai in zip(files, hits, strict=True):
            run_tool([self.program, "aln", *self._arguments[:cut], "-f", sai, self._prefix, file])
        step = "sampe" if reads.paired else "samse"
        return run_tool([self.program, step, *self._arguments[cut + 1 :], self._prefix, *hits, *files])
