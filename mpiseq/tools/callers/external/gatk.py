"""The user's GATK 4 HaplotypeCaller, by its documented options. It has not been run with GATK itself."""

import re
from pathlib import Path

from mpiseq.errors import ResourceError, UsageError
from mpiseq.formats.bam import sam
from mpiseq.formats.fasta.reference import Reference
from mpiseq.system.children import run_tool
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.callers.base import CallRegion
from mpiseq.tools.callers.external.caller import ExternalCaller, Files

_REFUSED = {
    "I input R reference O output OVI create-output-variant-index": "mpiseq names the files",
    "L intervals": "mpiseq cuts the regions; use --targets",
    "ploidy sample-ploidy ploidy-regions": "use mpiseq's --ploidy or --ploidy-map",
    "ERC emit-ref-confidence": "use mpiseq's --gvcf",
    "bamout bam-output graph graph-output assembly-region-out": "every region would write that same file",
    "arguments_file": "give the arguments themselves",
}


class GatkCaller(ExternalCaller):
    def __init__(self, options: CallerOptions, reference: Reference, scratch: Path) -> None:
        self._given = {word.lstrip("-").partition("=")[0] for word in options.arguments if word[:1] == "-"}
        for names, reason in _REFUSED.items():
            if refused := self._given.intersection(names.split()):
                raise UsageError(f"--caller-args cannot give GATK the option {min(refused)!r}: {reason}")
        super().__init__("gatk", options, reference, scratch)
        version = re.search(rb"\(GATK\) v?(4\.\S+)", run_tool([self._program, "--version"]))
        if not version:
            raise ResourceError(
                f"`{self._path} --version` does not name GATK 4; put GATK 4 first on the PATH"
            )
        self._version = version[1].decode()

    def _program_version(self) -> str:
        return f"GATK {self._version} HaplotypeCaller"

    def _command(self, files: Files, region: CallRegion) -> list[str | Path]:
        options: dict[str, str | Path] = {
            "reference": self._reference_with_dictionary(files.folder),
            "input": files.bam,
            "intervals": files.bed,
            "output": files.vcf,
            "sample-ploidy": str(region.ploidy),
            "emit-ref-confidence": "GVCF" if self._options.gvcf else "NONE",
            "create-output-variant-index": "false",
            "native-pair-hmm-threads": "1",  # Each of the rank's threads runs a GATK of its own.
            "tmp-dir": files.folder,
        }
        # GATK refuses an option that is given twice.
        ours = (word for name in options if name not in self._given for word in (f"--{name}", options[name]))
        return [self._program, "HaplotypeCaller", *ours, *self._options.arguments]

    def _reference_with_dictionary(self, folder: Path) -> Path:
        """GATK wants a `.dict` beside the FASTA, whose own folder may be read-only."""
        fasta = folder / "reference.fa"
        for suffix in "", ".fai":
            Path(f"{fasta}{suffix}").symlink_to(f"{self._reference.fasta.absolute()}{suffix}")
        fasta.with_suffix(".dict").write_text(sam.header_text(self._reference.contigs, []))
        return fasta
