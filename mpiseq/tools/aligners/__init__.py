"""The aligners, each behind one interface, and their indexes."""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mpiseq.errors import UsageError

if TYPE_CHECKING:
    from mpiseq.reference import PreparedReference
    from mpiseq.tools.aligners.base import Aligner

ALIGNERS = {
    "bwa-mem3": "mpiseq.tools.aligners.bwa_mem3:BwaMem3",
    "bwa-mem": "mpiseq.tools.aligners.bwa_mem:BwaMem",
    "bwa-aln": "mpiseq.tools.aligners.bwa_aln:BwaAln",
    "bwa-sw": "mpiseq.tools.aligners.bwa_sw:BwaSw",
    "bowtie2": "mpiseq.tools.aligners.bowtie2:Bowtie2",
    "minimap2": "mpiseq.tools.aligners.minimap2:Minimap2",
    "command": "mpiseq.tools.aligners.command:Command",
}
DEFAULT_ALIGNER = "bwa-mem3"
DEFAULT_CHUNK_BASES = 2_000_000


@dataclass(frozen=True)
class AlignOptions:
    aligner: str
    chunk_bases: int | None = None
    """None leaves it to the aligner."""
    quality_offset: int | None = None
    arguments: tuple[str, ...] = ()
    path: str | None = None
    """The program, instead of the one on PATH."""
    command: tuple[str, ...] = ()
    """The words of the `command` aligner."""

    def __post_init__(self) -> None:
        if bool(self.command) != (self.aligner == "command"):
            raise UsageError("--aligner command and --aligner-command go together: give both, or neither.")


def aligner_class(name: str) -> type[Aligner]:
    found: type[Aligner] = pkgutil.resolve_name(ALIGNERS[name])
    return found


def make_aligner(options: AlignOptions, reference: PreparedReference, threads: int, scratch: Path) -> Aligner:
    return aligner_class(options.aligner)(options, reference, threads, scratch)
