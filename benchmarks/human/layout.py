"""The plan of the genome: its contigs, each a list of segments that can be made without any other."""

from collections import deque
from collections.abc import Iterator
from enum import Enum
from functools import cache
from itertools import accumulate, count
from typing import Final, NamedTuple

import numpy as np

from benchmarks.human.making import seeded

FULL_BASES: Final = 3_217_346_917
"""Those of hs38DH: GRCh38 with its ALT contigs, decoys and HLA genes."""
MIN_BASES: Final = 4_000_000

# Each chromosome's length, and the Mbp at which its centromere starts.
_CHROMOSOMES: Final = {
    "chr1": (248_956_422, 122), "chr2": (242_193_529, 92), "chr3": (198_295_559, 91),
    "chr4": (190_214_555, 50), "chr5": (181_538_259, 47), "chr6": (170_805_979, 58),
    "chr7": (159_345_973, 58), "chr8": (145_138_636, 44), "chr9": (138_394_717, 42),
    "chr10": (133_797_422, 39), "chr11": (135_086_622, 51), "chr12": (133_275_309, 35),
    "chr13": (114_364_328, 16), "chr14": (107_043_718, 16), "chr15": (101_991_189, 17),
    "chr16": (90_338_345, 35), "chr17": (83_257_441, 23), "chr18": (80_373_285, 16),
    "chr19": (58_617_616, 24), "chr20": (64_444_167, 26), "chr21": (46_709_983, 11),
    "chr22": (50_818_468, 13), "chrX": (156_040_895, 58), "chrY": (57_227_415, 10),
}  # fmt: skip
_ACROCENTRIC: Final = "chr13", "chr14", "chr15", "chr21", "chr22"
_HETEROCHROMATIN_MBP: Final = {"chr1": (125, 143), "chr9": (45, 60), "chr16": (38, 46), "chrY": (18, 48)}
_SAME_CENTROMERE: Final = {"chr19": "chr5", "chr21": "chr13", "chr22": "chr14"}
_TELOMERE: Final = 10_000
_CENTROMERE: Final = 2_500_000
_SIMPLE_ARRAY: Final = 200_000
_SMALL_GAPS: Final = 250
_SMALL_GAP: Final = 50_000
_DUPLICATED_SHARE: Final = 0.05
_MITOCHONDRION: Final = 16_569
_SHORTEST_CONTIG: Final = 200

_STRETCH: Final = 7_500_000
_STRETCH_SOURCES: Final = 1_000_000, 9_000_000, 35_000_000, 50_000_000
"""On GRCh37's chromosome 20, where no N lies within a stretch's length."""


class Kind(Enum):
    GAP = "gaps"
    ORDINARY = "unique sequence and interspersed repeats"
    DUPLICATION = "segmental duplications"
    SATELLITE = "alpha satellite"
    SIMPLE = "simple-repeat arrays"
    REAL = "real sequence"


class Segment(NamedTuple):
    """Segments of one kind, origin and length are copies of each other."""

    kind: Kind
    origin: int
    """A seed, or for real sequence its start on chromosome 20."""
    length: int
    divergence: float = 0
    is_inverted: bool = False
    part: tuple[int, int] | None = None
    """The start and end of the only bases that are used."""

    @property
    def size(self) -> int:
        return self.part[1] - self.part[0] if self.part else self.length


class Place(NamedTuple):
    contig: str
    start: int
    segment: Segment

    @property
    def end(self) -> int:
        return self.start + self.segment.size


class PlannedContig(NamedTuple):
    name: str
    segments: list[Segment]
    copy_of: tuple[str, int] | None = None
    """For ALT and HLA contigs: where they start on a chromosome."""

    @property
    def length(self) -> int:
        return sum(segment.size for segment in self.segments)

    def places(self) -> Iterator[Place]:
        starts = accumulate((segment.size for segment in self.segments), initial=0)
        return (Place(self.name, *placed) for placed in zip(starts, self.segments, strict=False))


@cache
def plan(bases: int) -> list[PlannedContig]:
    """Exactly `bases` at full size, and otherwise about as many."""
    return _Planner(bases / FULL_BASES).contigs()


def places_of(bases: int, kind: Kind) -> list[Place]:
    return [place for contig in plan(bases) for place in contig.places() if place.segment.kind is kind]


class _Planner:
    def __init__(self, scale: float) -> None:
        self._scale = scale
        # Down to a tenth of the genome, duplications keep their real lengths and no contig is left out.
        self._detail = min(1, 10 * scale)
        self._rng = seeded("layout")
        self._origins = count()
        self._scattered = self._duplications_and_gaps()
        taken = sum(segment.length for segment in self._scattered)
        self._spacing = (0.86 * FULL_BASES * scale - taken) / len(self._scattered)

    def contigs(self) -> list[PlannedContig]:
        chromosomes = [self._chromosome(name) for name in _CHROMOSOMES]
        sources = [
            place for one in chromosomes for place in one.places() if place.segment.kind is Kind.ORDINARY
        ]
        names = list(_CHROMOSOMES)
        unlocalized = [f"{names[n * 24 // 42]}_KI{270_706 + n}v1_random" for n in range(42)]
        unplaced = [f"chrUn_KI{270_302 + n}v1" for n in range(127)]
        decoys = [f"chrUn_JTFH0100{n + 1:04}v1_decoy" for n in range(2385)]
        genes = "A", "B", "C", "DQA1", "DQB1", "DRB1"
        alleles = [f"HLA-{genes[n // 88]}*{n % 88 // 8 + 1:02}:{n % 8 + 1:02}:01:01" for n in range(525)]

        alts = []
        for number, length in enumerate(self._lengths(261, 109_535_387)):
            source = self._one_of(sources, length)
            alts.append(self._copy(f"{source.contig}_KI{270_762 + number}v1_alt", source, length))
        hla_lengths = self._lengths(525, 2_096_467)
        on_chr6 = [place for place in sources if place.contig == "chr6"]
        loci = [self._one_of(on_chr6, max(hla_lengths)) for _ in genes]
        mitochondrion = PlannedContig("chrM", [self._ordinary(_MITOCHONDRION)])
        others = [
            *self._unrelated(unlocalized, 6_978_808),
            *self._unrelated(unplaced, 4_485_509),
            *alts,
            *self._unrelated(["chrEBV"], 171_823),
            *self._unrelated(decoys, 5_792_522),
            *(self._copy(name, loci[n // 88], hla_lengths[n]) for n, name in enumerate(alleles)),
        ]
        return [*chromosomes, mitochondrion, *others[:: round(1 / self._detail)]]

    def _scaled(self, bases: float) -> int:
        return max(1, round(bases * self._scale))

    def _ordinary(self, length: int) -> Segment:
        return Segment(Kind.ORDINARY, next(self._origins), length)

    def _duplications_and_gaps(self) -> deque[Segment]:
        rng, left = self._rng, _DUPLICATED_SHARE * FULL_BASES * self._scale
        gap = Segment(Kind.GAP, 0, round(_SMALL_GAP * self._detail))
        segments = [gap] * round(_SMALL_GAPS * self._scale / self._detail)
        while left > 0:
            length = round(np.clip(rng.lognormal(9.5, 1.2), 1000, 500_000) * self._detail)
            origin, copies = next(self._origins), 1 + int(rng.geometric(0.6))
            # Two copies differ by twice this.
            divergence = 0 if rng.random() < 0.1 else rng.uniform(0.001, 0.05)
            segments += [
                Segment(Kind.DUPLICATION, origin, length, divergence, rng.random() < 0.3)
                for _ in range(copies)
            ]
            left -= copies * length
        # The copies of half the families stay neighbours.
        order = [
            number if segment.kind is Kind.DUPLICATION and segment.origin % 2 else rng.integers(len(segments))
            for number, segment in enumerate(segments)
        ]
        return deque(segments[number] for number in np.argsort(np.array(order), kind="stable"))

    def _chromosome(self, name: str) -> PlannedContig:
        segments: list[Segment] = []
        done = 0
        for start, landmark in sorted(self._landmarks(name), key=lambda placed: placed[0]):
            segments += [*self._filling(start - done), landmark]
            done = max(start, done) + landmark.length
        return PlannedContig(name, segments)

    def _landmarks(self, name: str) -> Iterator[tuple[int, Segment]]:
        scaled, names = self._scaled, list(_CHROMOSOMES)
        length, centromere = scaled(_CHROMOSOMES[name][0]), scaled(_CHROMOSOMES[name][1] * 1e6)
        telomere, stretch = scaled(_TELOMERE), scaled(_STRETCH)
        yield 0, Segment(Kind.GAP, 0, centromere if name in _ACROCENTRIC else telomere)
        array = Segment(Kind.SATELLITE, names.index(_SAME_CENTROMERE.get(name, name)), scaled(_CENTROMERE))
        yield centromere, array
        yield centromere + array.length, Segment(Kind.SIMPLE, names.index(name), scaled(_SIMPLE_ARRAY))
        if name in _HETEROCHROMATIN_MBP:
            start, end = (scaled(mbp * 1e6) for mbp in _HETEROCHROMATIN_MBP[name])
            yield start, Segment(Kind.GAP, 0, end - start)

        first, reverse_mark, forward_mark, last = (
            Segment(Kind.REAL, source, stretch) for source in _STRETCH_SOURCES
        )
        if name == "chr1":
            yield scaled(20e6), first
        # Where offsets outgrow 32 bits: unsigned on the reverse strand, and signed on the forward one.
        before = sum(_CHROMOSOMES[other][0] for other in names[: names.index(name)])
        for offset, segment in (2 * FULL_BASES - 2**32, reverse_mark), (2**31, forward_mark):
            if 0 <= offset - before < _CHROMOSOMES[name][0]:
                yield scaled(offset - before) - stretch // 2, segment
        ending = last if name == names[-1] else Segment(Kind.GAP, 0, telomere)
        yield length - ending.length, ending

    def _filling(self, room: int) -> Iterator[Segment]:
        while room > 0:
            length = min(room, round(self._spacing * self._rng.uniform(0.2, 1.8)))
            yield self._ordinary(length)
            room -= length
            if self._scattered and self._scattered[0].length <= room:
                room -= self._scattered[0].length
                yield self._scattered.popleft()

    def _lengths(self, contigs: int, full_total: int) -> list[int]:
        sums = np.cumsum(self._rng.uniform(0.4, 1.6, contigs))
        ends = np.round(sums / sums[-1] * self._scaled(full_total)).astype(np.int64)
        return [max(int(length), _SHORTEST_CONTIG) for length in np.diff(ends, prepend=0)]

    def _unrelated(self, names: list[str], full_total: int) -> Iterator[PlannedContig]:
        for name, length in zip(names, self._lengths(len(names), full_total), strict=True):
            yield PlannedContig(name, [self._ordinary(length)])

    def _one_of(self, places: list[Place], length: int) -> Place:
        long_enough = [place for place in places if place.segment.length >= length]
        return long_enough[self._rng.integers(len(long_enough))]

    def _copy(self, name: str, source: Place, length: int) -> PlannedContig:
        segment = source.segment._replace(divergence=self._rng.uniform(0.002, 0.02), part=(0, length))
        return PlannedContig(name, [segment], (source.contig, source.start))
