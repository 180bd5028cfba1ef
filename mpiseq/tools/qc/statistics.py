"""The counts of one piece of a sample. They are integers, so their sum does not depend on the cuts."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Final

import numpy as np
import zstandard

from mpiseq.arrays import I64
from mpiseq.tools.qc._counting import LONGEST_INSERT, READ_TOTALS
from mpiseq.tools.qc.fingerprints import Fingerprint
from mpiseq.tools.qc.tally import Tally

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

_FORMAT, _WITHOUT_TALLIES = b"statistics 2\n", b"statistics 1\n"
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
    """Views of one array, whose size does not depend on the data, and named tallies."""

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
        self.fingerprint = Fingerprint()
        self._tallies: defaultdict[str, list[Tally]] = defaultdict(list)

    def add(self, name: str, tally: Tally) -> None:
        self._tallies[name].append(tally)

    def tally(self, name: str) -> Tally:
        return Tally.sum(self._tallies.get(name, ()))

    @property
    def reads(self) -> dict[str, int]:
        return dict(zip(READ_TOTALS, self.read_totals.tolist(), strict=True))

    @property
    def sites(self) -> dict[str, int]:
        return dict(zip(SITE_TOTALS, self.site_totals.tolist(), strict=True))

    def to_bytes(self) -> bytes:
        level, *of_fingerprint = self.fingerprint
        tallies = [*of_fingerprint, *map(self.tally, self._tallies)]
        contents = json.dumps([level, list(self._tallies), [len(tally.keys) for tally in tallies]])
        numbers = np.concatenate([self._values, *chain.from_iterable(tallies)], dtype="<i8")
        return _FORMAT + zstandard.compress(f"{contents}\n".encode() + numbers.tobytes(), level=1)

    @classmethod
    def sum(cls, packed: Iterable[bytes]) -> Statistics:
        total, fingerprints = cls(), []
        for part in packed:
            if not part.startswith((_FORMAT, _WITHOUT_TALLIES)):
                raise ValueError("not statistics of this version")
            data = zstandard.decompress(part[len(_FORMAT) :])
            if part.startswith(_FORMAT):
                contents, _, data = data.partition(b"\n")
                level, names, sizes = json.loads(contents)
                rest = np.frombuffer(data, "<i8", offset=_LAYOUT.itemsize)
                edges, genotypes, *tallies = (
                    Tally(*both.reshape(2, -1)) for both in np.split(rest, 2 * np.cumsum(sizes[:-1]))
                )
                fingerprints.append(Fingerprint(level, edges, genotypes))
                for name, tally in zip(names, tallies, strict=True):
                    total.add(name, tally)
            total._values += np.frombuffer(data, "<i8", len(total._values))
        total.fingerprint = Fingerprint.joined(fingerprints)
        return total
