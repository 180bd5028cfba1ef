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


_bcftools = _import_bcftools()
