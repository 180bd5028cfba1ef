"""The user's freebayes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mpiseq.errors import ToolError, UsageError
from mpiseq.formats.bam.records import Records
from mpiseq.formats.fasta.reference import Reference
from mpiseq.system.children import run_tool
from mpiseq.tools.callers import CallerOptions, _reads
from mpiseq.tools.callers.base import CallRegion
from mpiseq.tools.callers.external.caller import ExternalCaller, Files

_REFUSED = {
    "-b --bam -L --bam-list -c --stdin -s --samples -f --fasta-reference -v --vcf": "mpiseq names the files",
    "-t --targets -r --region": "mpiseq cuts the regions; use --targets",
    "-p --ploidy -A --cnv-map": "use mpiseq's --ploidy or --ploidy-map",
    "--limit-coverage": "its random draw depends on the cut; use --max-depth",
    "--gvcf --gvcf-chunk -& --gvcf-dont-use-chunk": "GATK's joint genotyping cannot read freebayes's gVCF",
    "-h --help --version": "it calls nothing",
}
# Short options that take no value may precede another in one word.
_SHORT_OPTION = re.compile(r"-[lJKZIiXuO40kwVaNjHd=]*([^-])")


class FreebayesCaller(ExternalCaller):
    def __init__(self, options: CallerOptions, reference: Reference, scratch: Path) -> None:
        for word in options.arguments:
            for names, reason in _REFUSED.items():
                if any(_spells(word, name) for name in names.split()):
                    raise UsageError(f"--caller-args cannot give freebayes {word}: {reason}")
        super().__init__("freebayes", options, reference, scratch)
        self._version = run_tool([self._program, "--version"]).decode().split()[-1]
        try:
            run_tool([self._program, *options.arguments, "--version"])  # It reads them in order.
        except ToolError as error:
            raise UsageError(f"freebayes does not accept --caller-args: {error}") from error

    def _program_version(self) -> str:
        return f"freebayes {self._version}"

    def _write_reads(self, path: Path, reads: Iterable[Records], region: CallRegion) -> int:
        """Without read groups: freebayes drops the reads of one whose ID has a space, and still exits with 0."""
        bare = (Records.parse(_reads.without_tags(batch.data, batch.offsets)) for batch in reads)
        return super()._write_reads(path, bare, replace(region, header_lines=()))

    def _command(self, files: Files, region: CallRegion) -> list[str | Path]:
        return [
            self._program,
            *("--fasta-reference", self._reference.fasta),
            *("--bam", files.bam),
            *("--targets", files.bed),
            *("--vcf", files.vcf),
            *("--ploidy", str(region.ploidy)),
            *self._options.arguments,
        ]


def _spells(word: str, option: str) -> bool:
    """As getopt_long reads it: a long option may be shortened, and a short one joined to others."""
    if word.startswith("--"):
        return option.startswith(word.partition("=")[0])
    short = _SHORT_OPTION.match(word)
    return short is not None and option == f"-{short[1]}"
