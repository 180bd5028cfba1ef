"""What the benchmarks of phase, dosage, minor variants and GQ count."""

import pysam
import pytest

from benchmarks import genotype_quality, minor_variants, phasing
from benchmarks.alleles import Allele, amounts_in, of_kind
from benchmarks.dosage import dosages
from benchmarks.mixtures import mixed_reads
from benchmarks.scoring import Comparison
from benchmarks.truth_sets import TruthSet
from mpiseq.simulation.genome import Stretch, write_fasta
from mpiseq.simulation.variants import Variant, haplotypes

#           1-based:  8-13: CACACA
SEQUENCE = "GATTCGTCACACAGGTCTAGCTTAGC" * 4
SNP, OTHER_SNP = Allele("c", 1, "A", "G"), Allele("c", 3, "T", "C")
DELETION, INSERTION = Allele("c", 7, "CA", ""), Allele("c", 7, "", "CA")


@pytest.fixture
def sample(tmp_path):
    write_fasta(tmp_path / "ref.fa", [Stretch("c", 0, SEQUENCE.encode())])
    (tmp_path / "confident.bed").write_text("c\t0\t78\n")
    return TruthSet(tmp_path, tmp_path / "ref.fa", tmp_path / "truth.vcf", tmp_path / "confident.bed", [])


@pytest.fixture
def vcf(tmp_path):
    """From rows of position, REF, ALT and the sample's fields, and then QUAL and FILTER if they matter."""

    def write(keys, *rows, name="calls.vcf"):
        fields = [("GT", 1, "String"), ("PS", 1, "Integer"), ("GQ", 1, "Integer"), ("AF", "A", "Float")]
        lines = ["##fileformat=VCFv4.2", "##contig=<ID=c>", '##FILTER=<ID=low,Description="">']
        lines += [f'##FORMAT=<ID={key},Number={n},Type={kind},Description="">' for key, n, kind in fields]
        lines.append("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ts")
        for at, ref, alt, call, *rest in map(str.split, rows):
            lines.append("\t".join(["c", at, ".", ref, alt, *(rest or ["50", "PASS"]), ".", keys, call]))
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("11 ACA A 0/0/1/1", {DELETION: 2}),
        ("7 TCACACAG TCACAG,TCACACACAG 0/1/2/2", {DELETION: 1, INSERTION: 2}),
        ("2 ATT GTC,GTT 0/1/2/2", {SNP: 3, OTHER_SNP: 1}),
        ("4 TCGTCACACAG CCGTCACAG 1", {OTHER_SNP: 1, DELETION: 1}),
        ("7 TCACACAGGTC TCACAGGAC 1", {DELETION: 1, Allele("c", 15, "T", "A"): 1}),
        ("2 A G,* 0/2", {}),
        ("2 A G 0/1 19 PASS", {}),
        ("2 A G 0/1 50 low", {}),
        ("80 A G 0/1", {}),
    ],
)
def test_copies_of_an_allele_are_counted_in_any_spelling(sample, vcf, row, expected):
    assert amounts_in(vcf("GT", row), sample) == expected


def test_dosages_are_counted_by_kind():
    truth, calls = {SNP: 1, OTHER_SNP: 3, DELETION: 2}, {SNP: 1, OTHER_SNP: 2, INSERTION: 2}
    assert dosages("SNP", truth, calls) == (2, 1, 1, 0, 0)
    assert dosages("indel", truth, calls) == (1, 0, 0, 1, 1)


def test_variants_are_planted_on_any_number_of_haplotypes():
    variant = Variant("c", 1, ("A", "G"), (0, 0, 1))
    assert haplotypes(Stretch("c", 0, b"GAT"), [variant]) == [b"GAT", b"GAT", b"GGT"]


def test_a_minor_allele_counts_whatever_its_genotype_and_qual(sample, vcf):
    path = vcf("GT:AF", "2 A G,T 0:0.02,0.01 0 PASS", "4 T C 0:0.02 0 low")
    calls = amounts_in(path, sample, minor_variants.reported_shares)
    cells = minor_variants.simulated_cells(of_kind("SNP", [SNP, OTHER_SNP, DELETION]), calls, "SNP", 32_000)
    assert cells == ["2", "1", "50.0%", "1", "0.5", "0.0200"]


def test_in_a_mixture_only_an_allele_of_neither_person_is_false():
    tally = minor_variants.mixture_tally({SNP: 7, OTHER_SNP: 0}, {DELETION}, {SNP, DELETION, INSERTION})
    assert +tally == {("true", 3): 1, ("found", 3): 1, ("true", 0): 1, ("false", "indel"): 1}


def test_the_minor_share_is_one_of_all_reads():
    major, minor = b"@a\nA\n+\nI\n", b"@b\nC\n+\nI\n"
    assert mixed_reads(major * 8, minor * 8, 0.2) == major * 8 + minor * 2


def test_mates_that_show_an_allele_count_once(tmp_path):
    reads = [("a", 0, "6M", "GGTTCG"), ("a", 0, "6M", "GGTTCG"), ("b", 1024, "6M", "GGTTCG")]
    reads += [("c", 0, "7M2D3M", "GATTCGTCAC"), ("d", 0, "7M2I2M", "GATTCGTCACA")]
    lines = [f"{name} {flag} c 1 60 {cigar} * 0 0 {bases} *" for name, flag, cigar, bases in reads]
    (tmp_path / "reads.sam").write_text("\n".join(["@SQ SN:c LN:104", *lines, ""]).replace(" ", "\t"))
    bam = tmp_path / "reads.bam"
    pysam.sort("--write-index", "-o", str(bam), str(tmp_path / "reads.sam"))
    alleles = SNP, OTHER_SNP, DELETION, INSERTION
    assert [minor_variants.reads_with(allele, bam) for allele in alleles] == [1, 0, 1, 1]


def test_phase_is_compared_within_phase_sets(sample, vcf):
    def hets(*calls):
        sites = "2 A G", "4 T C", "7 TCA T,TCACA", "15 G A", "19 A G", "22 T C"
        return phasing.hets_in(vcf("GT:PS", *map(" ".join, zip(sites, calls, strict=True))), sample.reference)

    truth = hets("0|1", "1|0", "1|2", "1|1", "0|1", "0|1")
    mirrored = hets("1|0:2", "0|1:2", "2|1:2", "1/1", "0|1:19", "0|1:19")
    switched = hets("0|1:2", "1|0:2", "2|1:2", "1/1", "0/1", "1|0:2")
    assert phasing.agreement(mirrored, truth) == (5, 3, 4, 3, 3)
    assert phasing.agreement(switched, mirrored) == (5, 2, 3, 2, 1)
    assert phasing.switches(mirrored, truth) == (3, 0)
    assert phasing.switches(switched, truth) == (3, 1)


def test_whatshap_is_given_no_hint_of_our_phase(vcf, tmp_path):
    phasing.write_unphased(vcf("GT:PS", "2 A G 1|0:2", "4 T C 0|1:2 9 low"), tmp_path / "bare.vcf")
    assert (tmp_path / "bare.vcf").read_text().endswith("\tS\nc\t2\t.\tA\tG\t.\t.\t.\tGT\t0/1\n")


@pytest.mark.parametrize(("genotype", "index"), [((1,), 1), ((1, 0), 1), ((2, 1), 4), ((0, 1, 1, 2), 7)])
def test_a_genotype_s_pl_is_found_at_any_ploidy(genotype, index):
    assert genotype_quality.lag(genotype, range(5, 20)) == index


def test_calls_are_binned_by_gq_and_wrong_if_an_allele_is_false_or_lacking(sample, vcf):
    vcf("GT", "2 A G 0/1", "4 T C 1/1", "19 A G,T 1/2", "60 C T 0/1", name="truth.vcf")
    calls = vcf("GT:GQ", "2 A G 0|1:20", "4 T C 0/1:15", "19 A G 0/1:44", "28 A G 0/1:45", "80 A G 0/1:9")
    comparison = Comparison(sample.reference, sample.truth, sample.confident, calls)
    assert [
        row[1:] for row in genotype_quality.calibration_rows(genotype_quality.judged_calls(comparison, calls))
    ] == [
        ["0", "0", "0", "-"],
        ["2", "1", "0.0416", "24.03"],
        ["0", "0", "0", "-"],
        ["1", "1", "3.98e-05", "25118.86"],
        ["1", "1", "3.16e-05", "31622.78"],
    ]
