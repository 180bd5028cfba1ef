"""Runs in the child process: pysam's bcftools holds the GIL, is not thread-safe, and could crash."""

import ctypes
import importlib
import os
from pathlib import Path
from types import ModuleType

from mpiseq.tools.callers.bcftools import _error_model

# The depth is capped already. mpileup's own caps depend on the cut, and switch indels off.
_MPILEUP = (
    "-d 0 --max-idepth 1000000000 -a FORMAT/AD,FORMAT/DP --ignore-RG"
    " -f reference.fa -Ou -o pileup.bcf reads.bam"
)
_CALL = "-mv -a GQ -o calls.vcf pileup.bcf"
_PROBE = "-B -d 0 -f reference.fa -o pileup.vcf reads.sam"


def _import_bcftools() -> ModuleType:
    """Link bcftools to `_error_model`. The dynamic linker prefers the symbols that were made global first."""
    ctypes.CDLL(_error_model.__file__, ctypes.RTLD_GLOBAL)
    _error_model.wrap(os.fsencode(str(importlib.import_module("pysam.libchtslib").__file__)))
    return importlib.import_module("pysam.bcftools")


def call_variants(mpileup_options: list[str], call_options: list[str]) -> bytes:
    """The VCF for the files that `Excerpts` wrote into the working directory."""
    # With catch_stdout, pysam would replace our -o with its own. It raises if the exit status is not 0.
    _bcftools.mpileup("--indels-cns", *mpileup_options, *_MPILEUP.split(), catch_stdout=False)
    _bcftools.call(*call_options, *_CALL.split(), catch_stdout=False)
    return Path("calls.vcf").read_bytes()


def seeds_each_column() -> bool:
    """Whether `_error_model` is in effect: only then do equal columns, too deep to be used whole, come out equal."""
    Path("reference.fa").write_text(f">c\n{'A' * 20}\n")
    reads = (f"r\t0\tc\t1\t60\t20M\t*\t0\t0\t{base * 20}\t{'I' * 20}\n" for base in "AAAAAC" * 100)
    Path("reads.sam").write_text("@SQ\tSN:c\tLN:20\n" + "".join(reads))
    _bcftools.mpileup(*_PROBE.split(), catch_stdout=False)
    lines = Path("pileup.vcf").read_text().splitlines()
    return len({line.split()[-1] for line in lines if not line.startswith("#")}) == 1


_bcftools = _import_bcftools()
