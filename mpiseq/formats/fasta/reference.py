"""Random access to a reference genome."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from mpiseq.formats.contigs import Contig, Interval

_ONLY_ACGTN = bytes(base if base in b"ACGT" else ord("N") for base in bytes(range(256)).upper())


class Reference:
    """A plain FASTA file that has its `.fai`. Threads may share one."""

    def __init__(self, fasta: Path, contigs: Sequence[Contig]) -> None:
        self.fasta = fasta
        self.contigs = contigs

    def __reduce__(self) -> tuple[type["Reference"], tuple[Path, Sequence[Contig]]]:
        return Reference, (self.fasta, self.contigs)  # Without the open file.

    @cached_property
    def _file(self) -> Any:
        import pyfaidx  # It imports fsspec, which would delay every start.

        indexed = pyfaidx.Faidx(str(self.fasta), as_raw=True, rebuild=False, build_index=False)
        # What follows a rank's stripe is for other nodes, so reading ahead would only load the shared disk.
        os.posix_fadvise(indexed.file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        return indexed

    def fetch(self, interval: Interval) -> bytes:
        """The bases of an interval that lies within its contig, as A, C, G, T and N."""
        if interval.start == interval.end:
            return b""
        bases: str = self._file.fetch(self.contigs[interval.contig].name, interval.start + 1, interval.end)
        return bases.encode("ascii").translate(_ONLY_ACGTN)
