"""What the checks make of a sample's SNPs: contamination, fingerprints, kinship and foreign lanes."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.genotypes import Population
from mpiseq.formats.intervals import Intervals
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.tools.qc import contamination, frequencies, kinship
from mpiseq.tools.qc.fingerprints import TILE, Fingerprint
from mpiseq.tools.qc.lanes import LaneNumbers, weigh_lanes
from mpiseq.tools.qc.snps import Alleles
from mpiseq.tools.qc.statistics import Statistics
from mpiseq.tools.qc.tally import Tally


def reads_at(rng, fractions, depth, error=2e-4):
    depths = rng.poisson(depth, len(fractions))
    alts = rng.binomial(depths, error + (1 - 2 * error) * fractions)
    return Alleles(depths - alts, alts, rng.binomial(depths, 2 * error))


def estimate(share, depth=25, ploidy=2, sites=30_000, is_distant=False, has_panel=False, artefacts=0):
    people, statistics = Population(1, sites), Statistics()
    own, other = (people.person()[:ploidy].mean(axis=0) for _ in range(2))
    if is_distant:
        own, other = np.append(own, 0 * own), np.append(0 * other, other)
    fractions = np.append((1 - share) * own + share * other, people.rng.random(artefacts) ** 3 / 5)
    alleles = reads_at(people.rng, fractions, depth)
    contamination.count_sites(statistics, alleles.take(alleles.alt >= 2))
    statistics.add(contamination.COLUMNS, Tally.of(people.rng.poisson(depth, 300), sites))
    if has_panel:
        classes = np.abs(people.frequencies[:, None] - frequencies.CLASSES).argmin(axis=1)
        contamination.count_panel(statistics, alleles, classes)
    return contamination.estimate(statistics, ploidy)


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"is_distant": True},
        {"has_panel": True},
        {"has_panel": True, "depth": 4},
        {"depth": 900},
        {"ploidy": 1},
    ],
    ids=str,
)
def test_contamination_is_found_within_a_fifth(kind):
    clean = estimate(0, **kind)
    assert clean["low"] == 0 and clean["high"] < 0.005 and clean["with_frequencies"] == ("has_panel" in kind)
    for share in 0.01, 0.05, 0.2:
        found = estimate(share, **kind)
        assert (
            found["fraction"] == pytest.approx(share, rel=0.2)
            and found["low"] < found["fraction"] < found["high"]
        )


def test_artefacts_are_not_contamination_and_few_sites_say_little():
    assert estimate(0, artefacts=50_000)["high"] < 0.005
    assert estimate(0, sites=60)["high"] > 0.03
    assert estimate(0.1, sites=10) is None and estimate(0.1, ploidy=4) is None


def test_a_fingerprint_is_small_however_the_genome_was_cut():
    people = Population(2, 300_000, spacing=900)
    person = people.person()
    whole, cuts = people.fingerprint(person), [0, 1000, 1001, 5_000_123, 150_000_000, None]
    joined = Fingerprint.joined(people.fingerprint(person, *part) for part in pairwise(cuts))
    assert joined.to_text() == whole.to_text() and whole.level > 2 and len(whole.to_text()) < 60_000
    back = Fingerprint.from_text(whole.to_text())
    assert back.known == whole.known and np.array_equal(back.genotypes, whole.genotypes)


def test_the_choice_of_tiles_never_changes():
    """Archived fingerprints would share few with later ones."""
    everything = Fingerprint.of(Intervals.from_places(np.array([0]), np.array([100 * TILE])), Tally.sum([]))
    starts, _ = Fingerprint.joined([everything, Fingerprint(level=4)]).known.places
    assert (starts // TILE).tolist() == [18, 20, 77, 92, 96]


def test_relations_between_a_genome_and_a_part_of_one():
    people = Population(3, 200_000)
    father, mother, stranger = people.person(), people.person(), people.person()
    child, sibling, half = (
        people.child(father, mother),
        people.child(father, mother),
        people.child(father, stranger),
    )
    others = [people.fingerprint(other) for other in (child, father, sibling, half, stranger)]
    others.append(people.fingerprint(mother, 0, 50_000))
    part = people.fingerprint(child, 0, 100_000_000)
    found = kinship.Genotypes([one.to_text() for one in (part, *others)]).with_later(0)
    assert part.level < others[0].level
    assert found.kinship[:5] == pytest.approx([0.5, 0.25, 0.25, 0.125, 0], abs=0.03)
    assert found.relations.tolist() == [
        *(kinship.SAME, kinship.PARENT, kinship.SIBLINGS),
        *(kinship.SECOND_DEGREE, kinship.UNRELATED, kinship.UNKNOWN),
    ]
    is_shared = part.known.holds(people.places) & others[4].known.holds(people.places)
    pairs = np.zeros((3, 3), int)
    np.add.at(pairs, (child.sum(axis=0)[is_shared], stranger.sum(axis=0)[is_shared]), 1)
    counts = pairs[1, 1], pairs[1, ::2].sum() + pairs[::2, 1].sum(), pairs[0, 2] + pairs[2, 0], pairs[2, 2]
    assert tuple(column[4] for column in found[:4]) == counts


@pytest.mark.parametrize(("lanes", "depth"), [(2, 15), (2, 3), (4, 8), (16, 2)])
def test_a_lane_of_a_parent_stands_out_and_a_noisy_one_does_not(lanes, depth):
    people, numbers = Population(4, 10_000), LaneNumbers([ReadGroup.of(ID=f"{n:02}") for n in range(lanes)])
    parent = people.person()
    own = people.child(parent, people.person())

    def lods(first, error):
        reads = [reads_at(people.rng, first.mean(axis=0), depth, error)]
        reads += [reads_at(people.rng, own.mean(axis=0), depth) for _ in range(lanes - 1)]
        table = np.array([[lane.ref, lane.alt] for lane in reads]).transpose(2, 0, 1)
        table = table[table[:, :, 1].sum(axis=1) >= 2]
        return list(numbers.strangeness(weigh_lanes(Tally.of_table(table), lanes)).values())

    assert max(lods(own, 0.013)) < -2
    found = lods(parent, 2e-4)
    assert found[0] == pytest.approx(max(found), rel=0.01) and found[0] > 3
