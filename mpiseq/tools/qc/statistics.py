"""The counts of one piece of a sample. They are integers, so their sum does not depend on the cuts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

import numpy as np
import zstandard

from mpiseq.arrays import I64
from mpiseq.tools.qc._counting import LONGEST_INSERT, READ_TOTALS

WINDOWS: Final = 500
LONGEST_INDEL: Final = 60
SITE_TOTALS: Final = (
    "records",
    "no-ALTs",
    "SNPs",
    "MNPs",
    "indels",
    "others",
    "multiallelic sites",
    "multiallelic SNP sites",
)

_FORMAT = b"statistics 1\n"
_LAYOUT = np.dtype(
    [
        ("read_totals", "<i8", (len(READ_TOTALS),)),
        ("inserts", "<i8", (LONGEST_INSERT + 1, 3)),
        ("qualities", "<i8", (2, 256)),
        ("depth", "<i8", (WINDOWS,)),
        ("site_totals", "<i8", (len(SITE_TOTALS),)),
        ("substitutions", "<i8", (2, 4, 4)),
        ("indels", "<i8", (2 * LONGEST_INDEL + 1,)),
    ]
)


class Statistics:
    """Views of one array, whose size does not depend on the data."""

    def __init__(self) -> None:
        fields = np.zeros(1, _LAYOUT)
        self._values = fields.view("<i8")
        self.read_totals: I64 = fields["read_totals"][0]
        self.inserts: I64 = fields["inserts"][0]
        """Reads by their pair's size and orientation: inward, outward or other."""
        self.qualities: I64 = fields["qualities"][0]
        """Bases by their quality: as they came, and as they were written."""
        self.depth: I64 = fields["depth"][0]
        """Aligned bases in each window."""
        self.site_totals: I64 = fields["site_totals"][0]
        self.substitutions: I64 = fields["substitutions"][0]
        """Of first and of further ALT alleles, by the two bases in the order ACGT."""
        self.indels: I64 = fields["indels"][0]
        """Alleles by their length, from the longest deletion to the longest insertion."""

    @property
    def reads(self) -> dict[str, int]:
        return dict(zip(READ_TOTALS, self.read_totals.tolist(), strict=True))

    @property
    def sites(self) -> dict[str, int]:
        return dict(zip(SITE_TOTALS, self.site_totals.tolist(), strict=True))

    def to_bytes(self) -> bytes:
        return _FORMAT + zstandard.compress(self._values.tobytes(), level=1)

    @classmethod
    def sum(cls, packed: Iterable[bytes]) -> Statistics:
        total = cls()
        for part in packed:
            if not part.startswith(_FORMAT):
                raise ValueError("not statistics of this version")
            total._values += np.frombuffer(zstandard.decompress(part[len(_FORMAT) :]), "<i8")
        return total
