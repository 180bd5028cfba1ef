"""Bowtie 2."""

from pathlib import Path

from mpiseq.formats.fastq.reads import Reads
from mpiseq.reference import Progress, ToolIndex, ensure_tool_index
from mpiseq.system.children import run_tool
from mpiseq.tools.aligners.program import Program, find_program


class Bowtie2(Program):
    """It is given only short relative paths: its wrapper uses a shell, and its lists are split at commas."""

    name = executable = "bowtie2"
    version_pattern = r"version (\d\S*)"
    index_copy_per = "node"  # With --mm, all processes map the same pages.
    chunk_share = 1 / 200
    refused_options = {  # noqa: RUF012
        **dict.fromkeys(["-p", "--threads"], "use --threads"),
        **dict.fromkeys(["-x", "-1", "-2", "-U", "--interleaved"], "mpiseq gives it the index and the reads"),
        **dict.fromkeys(["--rg", "--rg-id"], "use --read-group"),
        "-S": "use -o",
        "--no-unal": "use --drop-unmapped",
        "--phred64": "give it to mpiseq itself",
        "--non-deterministic": "a chunk must give the same records every time",
    }

    @classmethod
    def index_memory(cls, bases: int) -> int:
        return bases * 3 // 2

    def ensure_index(self, threads: int, progress: Progress, memory: int | None = None) -> ToolIndex:
        def build(prefix: Path) -> None:
            builder = find_program(f"{self.program}-build", "It comes with bowtie2, and must lie beside it.")
            fasta = prefix.with_name("reference.fa")
            fasta.symlink_to(self._reference.fasta)
            run_tool([builder, "-q", "--threads", str(threads), fasta.name, prefix.name], cwd=prefix.parent)
            fasta.unlink()

        return ensure_tool_index(self._reference, self.name, [self.version], build, progress)

    def _run(self, reads: Reads, folder: Path) -> bytes:
        (folder / "index").symlink_to(self._prefix.parent.absolute())
        source = ["-x", f"index/{self._prefix.name}", "--interleaved" if reads.paired else "-U", "-"]
        return run_tool([self.program, "--mm", *self._arguments, *source], reads.text.tobytes(), cwd=folder)

    def _accepts_contigs(self, found: list[tuple[str, int]]) -> bool:
        return bool(found) and set(found) <= set(self._contigs)  # Its index leaves out contigs of only N.
