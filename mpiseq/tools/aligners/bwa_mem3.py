"""BWA-MEM with vector instructions, inside the rank.

The library is imported late, so that other aligners work on hosts that cannot run it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from importlib import metadata
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING

from mpiseq.arrays import U32
from mpiseq.errors import UsageError
from mpiseq.formats.bam.records import Records
from mpiseq.formats.fastq.reads import Reads
from mpiseq.reference import IndexKind
from mpiseq.tools.aligners import _bwa_mem3
from mpiseq.tools.aligners.base import Aligner
from mpiseq.tools.aligners.bwa_options import parse_mem_options

if TYPE_CHECKING:
    import bwa_mem3

_MOST_LOAD_THREADS = 8  # More would only wait for memory.
_NUMBERS = {
    "-k": "min_seed_len",
    "-w": "band_width",
    "-B": "mismatch_penalty",
    "-T": "minimum_score",
    "-c": "max_occurrences",
}
_PAIR_SETTERS = {
    "-O": "set_gap_open",
    "-E": "set_gap_extend",
    "-L": "set_clip_penalty",
    "-h": "set_xa_max_hits",
}


class BwaMem3(Aligner):
    name = "bwa-mem3"
    index_kind = IndexKind.BWA_MEM2
    can_share_index = True

    def _check_options(self) -> None:
        if self._options.path:
            raise UsageError("bwa-mem3 runs inside mpiseq, so --aligner-path needs another --aligner.")
        self._settings = _parse_settings(self._arguments)

    @classmethod
    def obstacle(cls) -> str | None:
        if _bwa_mem3.lacks_avx2():
            return "the processor lacks AVX2"
        try:
            import bwa_mem3  # noqa: F401
        except ImportError as error:
            return f"its library, which needs glibc 2.28, does not load ({error})"
        return None

    @property
    def version(self) -> str:
        return metadata.version("bwa-mem3")

    def load(self, index_prefix: Path, memory: FileIO | None = None) -> None:
        """`memory` holds a filled segment, to use in the place of a copy of its own."""
        import bwa_mem3

        from mpiseq.reference.attach import attach

        if memory is None:
            os.environ.setdefault("BWA3_LOAD_THREADS", str(min(self._threads, _MOST_LOAD_THREADS)))
            self._index = bwa_mem3.BwaIndex(index_prefix)
        else:
            self._index = attach(index_prefix, memory)
        if (found := self._index.contigs()) != self._contigs:
            raise self._contig_error(found)

    def unload(self) -> None:
        del self._index

    def _align(self, reads: Reads) -> tuple[Records, U32]:
        import bwa_mem3

        options = _mem_options(self._settings)
        pairs = _bwa_mem3.read_pairs(bwa_mem3.ReadPair, reads.text, reads.layout)
        insert_sizes = None if reads.paired else _no_pairing()
        aligned, _ = bwa_mem3.align_batch(self._index, options, pairs, insert_sizes)
        if len(reads) % 2:
            aligned.pop()
        del pairs
        records = Records.parse(b"".join([record.bytes for record in aligned]))
        if not reads.paired:
            records = Records.parse(_bwa_mem3.unpair(records.data, records.offsets))
        return self._match(records, reads)


def _parse_settings(arguments: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Each flag with its numbers. Refuses those options of `bwa mem` that the library lacks."""
    settings = []
    for flag, value in parse_mem_options(arguments):
        numbers = (
            [int(part) for part in value.split(",")] if re.fullmatch(r"\d{1,6}(,\d{1,6})?", value) else []
        )
        is_single = flag in (*_NUMBERS, "-U") and len(numbers) == 1
        if not (flag == "-Y" or is_single or (flag in _PAIR_SETTERS and numbers)):
            raise UsageError(
                f"--aligner-args: bwa-mem3 cannot take {f'{flag} {value}'.strip()}. It takes -Y, and "
                f"{' '.join([*_NUMBERS, '-U', *_PAIR_SETTERS])} with whole numbers. For others, use --aligner bwa-mem."
            )
        settings.append((flag, numbers))
    return settings


def _mem_options(settings: Sequence[tuple[str, list[int]]]) -> bwa_mem3.MemOpts:
    import bwa_mem3

    options = bwa_mem3.MemOpts()
    options.set_pe(True)
    for flag, numbers in settings:
        if flag == "-Y":
            options.set_soft_clip_supplementary(True)
        elif flag == "-U":
            options.set_unpaired_penalty(numbers[0])
        elif flag in _NUMBERS:
            setattr(options, _NUMBERS[flag], numbers[0])
        else:
            getattr(options, _PAIR_SETTERS[flag])(numbers[0], numbers[-1])
    return options


def _no_pairing() -> bwa_mem3.MemPeStat:
    """The library aligns only pairs, so single reads go in two by two, under a model that allows no pairing.

    BWA then places each read alone. It breaks ties by 2 * pair + mate, which is the single read's own number,
    so the records equal those of single-end `bwa mem`.
    """
    import bwa_mem3

    model = bwa_mem3.MemPeStat()
    for orientation in ("FF", "FR", "RF", "RR"):
        model.set_orientation(orientation, bwa_mem3.PeOrient(failed=True))
    return model
