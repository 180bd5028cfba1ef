"""A work folder's genome: its files, and the tiles in which variants, reads and known sites are made."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks.human.layout import FULL_BASES, Kind, Place, plan
from benchmarks.human.making import drafted
from benchmarks.human.reference import LINE_WIDTH
from mpiseq.errors import UsageError

_TILE: Final = 4_000_000
_SHORTEST_TILE: Final = 200


class Tile(NamedTuple):
    """Bases without N. No molecule crosses from one tile to the next."""

    number: int
    contig: str
    start: int
    end: int
    source: int | None
    """Of a real stretch: its start on chromosome 20."""


@dataclass(frozen=True)
class Genome:
    work: Path
    bases: int

    @classmethod
    def in_folder(cls, work: Path, bases: int | None) -> "Genome":
        """A folder keeps the size that it was first given."""
        receipt = work / "genome.json"
        if not receipt.exists():
            return cls(work, bases or FULL_BASES)
        kept = json.loads(receipt.read_bytes())["bases"]
        if bases not in (None, kept):
            raise UsageError(f"{work} holds a genome of {kept:,} bases; choose another --work")
        return cls(work, kept)

    def claim_folder(self) -> None:
        receipt = self.work / "genome.json"
        if receipt.exists():
            return
        if self.reference.exists():
            raise UsageError(f"{self.work} already has a ref.fa; choose an empty folder for --work")
        with drafted(receipt) as draft:
            draft.write_text(json.dumps({"bases": self.bases}))

    @property
    def scale(self) -> float:
        return self.bases / FULL_BASES

    @property
    def reference(self) -> Path:
        return self.work / "ref.fa"

    @property
    def truth(self) -> Path:
        return self.work / "truth.vcf.gz"

    @property
    def confident(self) -> Path:
        return self.work / "confident.bed"

    @property
    def known_sites(self) -> Path:
        return self.work / "known.vcf.gz"

    def tiles(self) -> list[Tile]:
        found = [span for contig in plan(self.bases) for span in _spans(contig.places())]
        return [Tile(number, *span) for number, span in enumerate(found)]

    def stretches(self) -> list[Tile]:
        return [tile for tile in self.tiles() if tile.source is not None]

    def fetch(self, contig: str, start: int, end: int) -> bytes:
        """Several times faster than htslib, which looks at each letter."""
        first, last = (place + place // LINE_WIDTH for place in (start, end))
        with self.reference.open("rb") as file:
            file.seek(_offsets(self.reference)[contig] + first)
            return file.read(last - first).replace(b"\n", b"")


@cache
def _offsets(fasta: Path) -> dict[str, int]:
    rows = map(str.split, Path(f"{fasta}.fai").read_text().splitlines())
    return {row[0]: int(row[2]) for row in rows}


def _spans(places: Iterator[Place]) -> Iterator[tuple[str, int, int, int | None]]:
    def apart(place: Place) -> Place | None:
        return place if place.segment.kind in (Kind.GAP, Kind.REAL) else None

    for special, group in groupby(places, apart):
        run = list(group)
        contig, start, end = run[0].contig, run[0].start, run[-1].end
        if special and special.segment.kind is Kind.REAL:
            yield contig, start, end, special.segment.origin
        elif not special and end - start >= _SHORTEST_TILE:
            parts = -(-(end - start) // _TILE)
            for part in range(parts):
                left, right = (start + (end - start) * edge // parts for edge in (part, part + 1))
                yield contig, left, right, None
