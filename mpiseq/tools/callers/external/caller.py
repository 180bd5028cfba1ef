"""What all external callers do: write a region's files, run one command, and read its VCF."""

import os
import shutil
import subprocess
import tempfile
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mpiseq import __version__
from mpiseq.arrays import Bool
from mpiseq.errors import ResourceError
from mpiseq.formats import vcf
from mpiseq.formats.bam.records import DUPLICATE, QC_FAIL, SECONDARY, Records
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.system.children import run_tool
from mpiseq.tools.callers import CallerOptions, _reads
from mpiseq.tools.callers.base import Caller, CallRegion, Calls, CallStats
from mpiseq.tools.callers.depth_cap import CappedReads
from mpiseq.tools.callers.external.inputs import write_bam, write_bed
from mpiseq.tools.callers.external.results import read_calls

MARGIN = 500
"""The program also calls this far around the core's targets, so that it sees whole haplotypes at the edges.

HaplotypeCaller's longest active region is 300 bases, and it assembles 100 more on each side.
"""
_REVISION = 1
"""A part of the version, so raising it refuses unfinished jobs. `CallVariants.revision` has them redone."""


class Files(NamedTuple):
    folder: Path
    bam: Path
    bed: Path
    vcf: Path


class ExternalCaller(Caller):
    def __init__(self, program: str, options: CallerOptions, reference: Reference, scratch: Path) -> None:
        path = shutil.which(program)
        if path is None:
            raise ResourceError(
                f"--caller {options.name} needs the program {program}, which is not on the PATH or cannot be "
                "executed. Install it on every host, or choose another --caller."
            )
        self._program = program
        self._path = Path(path)
        self._options = options
        self._reference = reference
        self._scratch = scratch

    @abstractmethod
    def _program_version(self) -> str: ...

    @abstractmethod
    def _command(self, files: Files, region: CallRegion) -> Sequence[str | Path]:
        """The words that write `files.vcf`. Whatever else they need may be put in `files.folder`."""

    def _write_reads(self, path: Path, reads: Iterable[Records], region: CallRegion) -> int:
        return write_bam(path, reads, region, self._reference.contigs)

    @property
    def version(self) -> str:
        return f"{self._program_version()}, revision {_REVISION}"

    def padding(self, longest_span: int) -> int:
        """The reads over the margin, and those that decide whether these pass the depth cap."""
        return MARGIN + 2 * longest_span

    def header(self, sample: str, declarations: Iterable[str] = ()) -> bytes:
        source = f"mpiseq {__version__}, {self.version}"
        return vcf.header(source, self._reference.contigs, [], sample, declarations)

    def call(self, region: CallRegion) -> Calls:
        self.check_ploidy(region.ploidy)
        contigs = self._reference.contigs
        around = Intervals(region.core).padded(MARGIN, contigs)
        padded = replace(region, core=list(region.called_near(around, MARGIN, contigs)))
        reads = CappedReads(region, _mapped, self._options.max_depth, _counts_towards_depth)
        with tempfile.TemporaryDirectory(prefix="caller-", dir=self._scratch) as name:
            folder = Path(name).absolute()
            files = Files(folder, folder / "reads.bam", folder / "regions.bed", folder / "calls.vcf")
            write_bed(files.bed, padded.core, contigs)
            count = self._write_reads(files.bam, reads, padded)
            # A gVCF must also describe the places that have no reads.
            if not count and not (self._options.gvcf and padded.core):
                return Calls.of_lines([], [], CallStats(), [])
            environment = {**os.environ, "TMPDIR": str(folder)}
            run_tool(
                self._command(files, region), output=files.vcf, stdout=subprocess.DEVNULL, env=environment
            )
            return read_calls(files.vcf, self._program, region, self._reference, reads.left_out)


def _mapped(records: Records) -> Bool:
    return _reads.have_aligned_bases(records.data, records.offsets)


def _counts_towards_depth(records: Records) -> Bool:
    counted: Bool = records.flags() & (SECONDARY | QC_FAIL | DUPLICATE) == 0
    return counted
