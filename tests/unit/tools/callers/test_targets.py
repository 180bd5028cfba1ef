"""Which lines are kept at the edges of targets, and at the borders between ploidies."""

import random
from collections import Counter

import pytest

from mpiseq.formats.contigs import Interval
from mpiseq.formats.vcf import Variant
from mpiseq.formats.vcf.reach import reach
from tests.helpers import bcftools_calling as fixtures
from tests.helpers.calling import call_at, other, region, rows, single_reads, whole, write_reference
from tests.helpers.external_calling import HEADER, tabbed, writing
from tests.helpers.haplotypes import BASES, fields
from tests.helpers.targeting import by_the_rule, call_by_base, crowded_sample, random_ploidies, reached

scratch, start_caller = fixtures.scratch, fixtures.start_caller


def test_a_variant_reaches_every_base_that_it_could_be_said_to_change(tmp_path):
    rng = random.Random(0)
    genome = "".join(rng.choice(["A", "C", "AC", "GAC"]) * rng.randint(1, 4) for _ in range(20))
    reference = write_reference(tmp_path, {"c": genome})
    for _ in range(3000):
        start = rng.randrange(len(genome))
        ref = genome[start : start + rng.randint(1, 7)]
        alts = [
            ref[: rng.randint(0, 7)] + rng.choice(["", "", "A", "CA", "T"]) + ref[rng.randint(0, 7) :] or "*"
            for _ in range(rng.randint(1, 2))
        ]
        variant, expected = (
            Variant(0, start, tuple(map(str.encode, [ref, *alts])), ()),
            reached(genome, start, ref, alts),
        )
        assert reach(variant, reference, 80) == (0, expected.start, expected.stop), variant


def test_a_symbolic_allele_reaches_its_end_and_nothing_passes_the_limit(tmp_path):
    reference = write_reference(tmp_path, {"c": "A" * 100})
    assert reach(Variant(0, 50, (b"A", b"<DEL>"), (b".", b".", b"END=60")), reference, 20) == (0, 50, 60)
    assert reach(Variant(0, 50, (b"AA", b"A"), ()), reference, 20) == (0, 30, 71)


def variants(lines):
    return [line for line in lines if line[4] != "<NON_REF>"]


def covered(line):
    return range(int(line[1]) - 1, int(fields(line).get("END", int(line[1]) - 1 + len(line[3]))))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("name", "gvcf"), [("bcftools", False), ("haplotype", False), ("haplotype", True)])
def test_targets_and_ploidies_give_the_lines_of_whole_runs_that_reach_them(
    name, gvcf, seed, tmp_path, start_caller
):
    genome, reference, records = crowded_sample(tmp_path, seed)
    caller = start_caller(reference, name=name, gvcf=gvcf)
    uncut = {n: variants(rows(caller.call(region(records, whole(reference), n)))) for n in (1, 2)}
    for choices in [0, 2], [0, 1, 2]:
        ploidies = random_ploidies(seed, genome, uncut[2], choices)
        expected = by_the_rule(genome, uncut, ploidies)
        assert any(not ploidies[int(line[1]) - 1] for line in expected)
        if name == "haplotype":  # Its diploid lines hold whatever is under them.
            under = {at for line in expected if fields(line)["AN"] == "2" for at in covered(line)}
            expected = [
                line for line in expected if fields(line)["AN"] == "2" or under.isdisjoint(covered(line))
            ]
        lines = call_by_base(caller, reference, records, ploidies, len(genome))
        assert variants(lines) == expected
        # The second size cuts just after a line's POS.
        for size in 333, int(expected[len(expected) // 3][1]):
            assert call_by_base(caller, reference, records, ploidies, size) == lines
        if gvcf:
            under = [at for line in expected for at in covered(line)]
            called = {at for at, ploidy in enumerate(ploidies) if ploidy}
            assert Counter(at for line in lines for at in covered(line)) == Counter({*called, *under})


@pytest.mark.parametrize("gvcf", [False, True])
@pytest.mark.parametrize(("left", "right"), [(0, 2), (2, 0), (1, 2), (2, 1)])
@pytest.mark.parametrize("border", [200, 205, 215])
def test_a_snp_under_a_deletion_over_a_border_is_called_once(
    border, left, right, gvcf, tmp_path, start_caller
):
    reference = write_reference(tmp_path, {"c": BASES})
    records = single_reads(
        reference,
        (6, "c", 150, "50M20D50M", BASES[150:200] + BASES[220:270]),
        (14, "c", 150, "100M", BASES[150:210] + other(BASES[210]) + BASES[211:250]),
    )
    caller = start_caller(reference, name="haplotype", gvcf=gvcf)
    expected = variants(rows(caller.call(region(records, whole(reference)))))
    assert [fields(line)["GT"] for line in expected] == ["1/2"]
    ploidies = [left] * border + [right] * (len(BASES) - border)
    assert variants(call_by_base(caller, reference, records, ploidies, 203)) == expected


def test_an_outside_callers_lines_are_kept_however_it_spells_them(tmp_path, start_caller):
    reference = write_reference(tmp_path, {"c": BASES[:99] + "CTTTTTTGACGTAC" + BASES[113:]})
    records = single_reads(reference, (1, "c", 50, "100M", BASES[50:150]))
    spellings = [
        "100 left CT C",
        "105 right TT T",
        "107 after G GT",
        "107 padded GACG GACT",
        "109 long C <DEL>",
    ]
    lines = (f"c {line} . . {'END=120' if '<' in line else '.'} GT 1/1" for line in spellings)
    command = writing(tmp_path, (HEADER + tabbed(*lines)).encode())
    caller = start_caller(reference, name="command", command=command)

    def kept(position):
        task = region(records, whole(reference))
        return [line[2] for line in rows(call_at(caller, task, {2: [Interval(0, position - 1, position)]}))]

    assert {position: kept(position) for position in (99, 100, 101, 106, 108, 110, 120, 121)} == {
        99: [],
        100: ["left"],
        101: ["left", "right"],
        106: ["left", "right"],
        108: ["after", "padded"],
        110: ["padded", "long"],
        120: ["long"],
        121: [],
    }
