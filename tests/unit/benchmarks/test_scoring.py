import random
import runpy
from itertools import pairwise

import numpy as np
import pysam
import pytest

from benchmarks import accuracy as benchmark
from benchmarks.accuracy import mistakes_in
from benchmarks.scoring import Comparison, Counts, score
from benchmarks.truth_sets import MAX_SPAN, SETS, Simulated
from mpiseq.errors import InputError
from mpiseq.simulation.genome import Stretch, random_genome, write_fasta
from mpiseq.simulation.variants import random_variants

#           1-based:  8-13: CACACA
SEQUENCE = "GATTCGTCACACAGGTCTAGCTTAGC" * 4
NONE = Counts(0, 0, 0)


def write_calls(path, rows):
    """Rows of position, REF, ALT and genotype, and then QUAL and FILTER if they matter."""
    lines = [
        "##fileformat=VCFv4.2",
        "##contig=<ID=c>",
        '##FILTER=<ID=low,Description="Low">',
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ts",
    ]
    for position, ref, alt, genotype, *rest in map(str.split, rows):
        lines.append("\t".join(["c", position, ".", ref, alt, *(rest or ["50", "."]), ".", "GT", genotype]))
    path.write_text("\n".join(lines) + "\n")
    return path


def write_case(folder, truth, calls, bed="c\t0\t104\n", sequence=SEQUENCE):
    write_fasta(folder / "ref.fa", [Stretch("c", 0, sequence.encode())])
    pysam.faidx(str(folder / "ref.fa"))
    (folder / "confident.bed").write_text(bed)
    truth, calls = write_calls(folder / "truth.vcf", truth), write_calls(folder / "calls.vcf", calls)
    return folder / "ref.fa", truth, folder / "confident.bed", calls


@pytest.fixture(scope="module")
def independent_score(data):
    tool = runpy.run_path(str(data.parent / "tools" / "score.py"))["score"]
    return lambda *arguments: tuple(Counts(n["tp"], n["fp"], n["fn"]) for n in tool(*arguments).values())


CASES = [
    pytest.param(["2 A G 0|1"], ["2 A G 1/0"], Counts(1, 0, 0), NONE, id="phase is ignored"),
    pytest.param(["2 A G 0/1"], ["2 A G 1/1"], Counts(0, 1, 1), NONE, id="wrong genotype"),
    pytest.param(["2 A G 1/1"], ["2 A G 1"], Counts(1, 0, 0), NONE, id="haploid call"),
    pytest.param(["2 A G 0/1"], ["2 A G 0/1 19 ."], Counts(0, 0, 1), NONE, id="low quality"),
    pytest.param(["2 A G 0/1"], ["2 A G 0/1 50 low"], Counts(0, 0, 1), NONE, id="filtered"),
    pytest.param([], ["2 A G 0/0", "3 T G ./.", "4 T *,<*> 1/2"], NONE, NONE, id="no change"),
    pytest.param(["2 A G 1/1", "4 T C 1/1"], ["2 ATT GTC 1/1"], Counts(2, 0, 0), NONE, id="joined"),
    pytest.param(["7 TCA T 0/1"], ["11 ACA A 0/1"], NONE, Counts(1, 0, 0), id="shifted deletion"),
    pytest.param(["7 TCA T,TCACA 1/2"], ["7 T TCA 0/1"], NONE, Counts(1, 0, 1), id="one of two alleles"),
    pytest.param(["2 A T 0/1"], ["1 GA G 0/1", "4 T TT 0/1"], Counts(1, 0, 0), NONE, id="same haplotype"),
    pytest.param(
        ["2 A T 1/1"],
        ["1 GA G 1/1", "4 T TT 0/1"],
        Counts(0, 0, 1),
        Counts(0, 2, 0),
        id="other haplotype",
    ),
    pytest.param(["2 A G 0/1"], ["2 A G 0/1 20 PASS"], Counts(1, 0, 0), NONE, id="just enough quality"),
    pytest.param(["2 A G 0/1"], ["2 A G 0/1 . PASS"], Counts(0, 0, 1), NONE, id="no quality"),
    pytest.param(["2 A G 0/1 . ."], ["2 A G ./1"], Counts(1, 0, 0), NONE, id="half a genotype"),
    pytest.param(["2 A G 0/1 50 low"], ["2 A G 0/1"], Counts(0, 1, 0), NONE, id="filtered truth"),
    pytest.param(["2 A G 0/1"], ["2 A C,G 0/2"], Counts(1, 0, 0), NONE, id="unused allele"),
    pytest.param(
        ["2 A G 0/1"],
        ["1 G <NON_REF> 0/0", "2 A G,<NON_REF> 0/1", "3 T <NON_REF> 0/1"],
        Counts(1, 0, 0),
        NONE,
        id="gVCF",
    ),
    pytest.param(
        ["1 GA G 1|0", "2 A C 0|1"],
        ["1 GA G 0/1", "2 A *,C 1/2"],
        Counts(1, 0, 0),
        Counts(1, 0, 0),
        id="under a deletion",
    ),
    pytest.param(
        ["2 A G 0|1", "4 T C 0|1"], ["2 A G 0|1", "4 T C 1|0"], Counts(2, 0, 0), NONE, id="wrong phase"
    ),
]


@pytest.mark.parametrize(("truth", "calls", "snps", "indels"), CASES)
def test_calls_are_judged_by_the_haplotypes_they_spell(tmp_path, truth, calls, snps, indels):
    assert score(*write_case(tmp_path, truth, calls)) == (snps, indels)


@pytest.mark.parametrize(("truth", "calls", "snps", "indels"), CASES)
def test_an_independent_tool_judges_them_alike(tmp_path, independent_score, truth, calls, snps, indels):
    assert independent_score(*write_case(tmp_path, truth, calls)) == (snps, indels)


def test_mistakes_name_their_records(tmp_path):
    calls = ["2 A G 1/1 33 .", "11 ACA A 0/1 9 .", "60 T A 0/1"]
    comparison = Comparison(*write_case(tmp_path, ["2 A G 0|1", "7 TCA T 1|0"], calls, "c\t0\t50\n"))
    assert mistakes_in(comparison) == [
        ("missed", True, ("c", 1, ("A", "G"), (0, 1)), 50),
        ("false", True, ("c", 1, ("A", "G"), (1, 1)), 33),
        ("missed", False, ("c", 6, ("TCA", "T"), (1, 0)), 50),
    ]
    assert mistakes_in(comparison, min_qual=9) == mistakes_in(comparison)[:2]


def test_only_confident_regions_count(tmp_path):
    calls = [f"{at + 1} {SEQUENCE[at]} N 1/1" for at in (9, 10, 18, 19, 20, 60)]
    bed = "track name=x\r\n# note\r\nc 60 61\r\nc\t10\t20\tname\r\nc\t12\t14\r\n\r\n"
    assert score(*write_case(tmp_path, [], calls, bed)).snps == Counts(0, 4, 0)


@pytest.mark.parametrize(
    ("bed", "message"), [("chrc\t0\t9\n", "contig chrc"), ("c\t0\t9\nc:1-9\n", "line 2")]
)
def test_a_wrong_bed_file_is_refused(tmp_path, bed, message):
    with pytest.raises(InputError, match=message):
        score(*write_case(tmp_path, [], [], bed))


def test_rates():
    counts = Counts(6, 2, 4)
    assert (counts.precision, counts.recall, counts.f1) == (0.75, 0.6, pytest.approx(2 / 3))
    assert (NONE.precision, NONE.recall, NONE.f1) == (0, 0, 0)


@pytest.mark.parametrize("name", ["na12878-wgs", "na12878-lanes", "na12878-small"])
@pytest.mark.parametrize("min_qual", [20, 500])
def test_real_calls_score_as_with_an_independent_tool(data, independent_score, name, min_qual):
    files = "ref.fa", "truth.vcf.gz", "confident.bed", "steps/haplotypecaller.vcf.gz"
    arguments = *(data / name / file for file in files), min_qual
    accuracy = score(*arguments)
    assert accuracy.snps.true_positives
    assert accuracy == independent_score(*arguments)


@pytest.mark.parametrize("seed", range(3))
def test_crowded_and_spoiled_calls_score_as_with_an_independent_tool(tmp_path, independent_score, seed):
    rng, choose = np.random.default_rng(seed), random.Random(seed)
    [contig] = random_genome(rng, {"c": 20_000})

    def rows(variants):
        return [f"{v.start + 1} {' '.join(v.alleles)} {v.genotype[0]}/{v.genotype[1]}" for v in variants]

    truth = random_variants(rng, contig, 0.015, 0.01)
    calls = [
        v._replace(genotype=(1, 1)) if choose.random() < 0.05 else v for v in truth if choose.random() < 0.9
    ]
    calls = sorted(calls + random_variants(rng, contig, 0.002, 0.002))
    files = write_case(tmp_path, rows(truth), rows(calls), "c\t500\t19000\n", contig.bases.decode())
    assert score(*files) == independent_score(*files)


def test_simulated_sets_share_no_seed_and_no_base_and_hold_no_n(data):
    recipes = [recipe for recipe in SETS.values() if isinstance(recipe, Simulated)]
    spans = [(recipe.start, recipe.start + round(MAX_SPAN * recipe.share_of_span)) for recipe in recipes]
    assert len({recipe.seed for recipe in recipes}) == len(recipes) == 9
    real_sets, standard_workload = (9_900_000, 10_300_000), (46_500_000, 49_600_000)
    assert all(a[1] <= b[0] for a, b in pairwise(sorted([*spans, real_sets, standard_workload])))
    with pysam.FastaFile(data / "human-chr20" / "ref.fa.gz") as fasta:
        assert not any("N" in fasta.fetch("20", *span) for span in spans)


@pytest.mark.parametrize("options", ["--span 6M", "--sets chr1", "--callers bcftools --again freebayes"])
def test_the_benchmark_refuses_a_wrong_call(tmp_path, options):
    with pytest.raises(SystemExit, match="2"):
        benchmark.main(["--data", str(tmp_path), "--work", str(tmp_path), *options.split()])
