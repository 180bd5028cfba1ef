"""Known sites under RefSeq's names, and those of another genome."""

import gzip

import pytest

from mpiseq.errors import InputError
from mpiseq.formats.contigs import Contig
from mpiseq.formats.intervals import CONTIG_STRIDE
from mpiseq.formats.vcf import known_fit
from mpiseq.formats.vcf.known_fit import check_known_sites
from mpiseq.formats.vcf.known_vcf import RowReader
from tests.helpers.known_sites import bgzip

GRCH38 = [Contig("chrX", 156_040_895), Contig("chr1", 248_956_422), Contig("chrM", 16_569)]
B37 = [Contig("X", 155_270_560), Contig("1", 249_250_621), Contig("MT", 16_569)]
HG19 = [Contig("chrX", 155_270_560), Contig("chr1", 249_250_621), Contig("chrM", 16_571)]
DBSNP38 = ["NC_000001.11", "NC_000002.12", "NC_000023.11", "NC_012920.1", "NT_187361.1", "NW_009646201.1"]
DBSNP37 = ["NC_000001.10", "NC_000002.11", "NC_000023.10", "NC_012920.1", "NT_113878.1", "NW_003315903.1"]


def vcf(names, rows=1, declared=()):
    header = "".join(f"##contig=<ID={name}>\n" for name in declared) + "#CHROM\n"
    return (header + "".join(f"{name}\t5\t.\tA\tC\t.\t.\t.\n" * rows for name in names)).encode()


def run_of(name, rows):
    return "".join(f"{name}\t{row + 1}\t.\tA\tC\t.\t.\t.\n" for row in range(rows)).encode()


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Its `sizes` are those of the texts that were parsed."""
    monkeypatch.setattr(known_fit, "_PART_BYTES", 400)
    monkeypatch.setattr(known_fit, "_FEWEST_PARTS", 8)
    sizes, parse = [], RowReader._parse
    monkeypatch.setattr(
        RowReader,
        "_parse",
        lambda self, path, text, skipped: sizes.append(len(text)) or parse(self, path, text, skipped),
    )

    def run(content, contigs):
        (tmp_path / "a").write_bytes(content)
        check_known_sites(tmp_path / "a", contigs)

    run.sizes = sizes
    return run


@pytest.mark.parametrize(
    ("names", "contigs", "numbers"),
    [(DBSNP38, GRCH38, [1, 0, 2]), (DBSNP37, B37, [1, 0, 2]), (DBSNP37, HG19, [1, 0])],
)
def test_accessions_are_the_references_chromosomes(names, contigs, numbers, check, tmp_path):
    check(vcf(names, declared=names), contigs)
    rows, skipped = RowReader(contigs).read(tmp_path, [vcf(names)])
    assert rows.starts.tolist() == [number * CONTIG_STRIDE + 4 for number in numbers]
    assert len(skipped) == len(names) - len(numbers)


@pytest.mark.parametrize("save", [bytes, bgzip, gzip.compress])
@pytest.mark.parametrize(
    ("content", "contigs", "message"),
    [
        (vcf(DBSNP37, 2000), GRCH38, "NC_000001.10, which is chromosome 1 of GRCh37"),
        (vcf(DBSNP38, 2000), B37, "chromosome 1 of GRCh38 .* The reference's 1 has 249,250,621"),
        (vcf(DBSNP37, 2000), [Contig("NC_000001.11", 248_956_422)], "of GRCh37"),
        (vcf(["NC_000067.7", "NC_000068.8"], 6000), GRCH38, "'NC_000067.7', which is not among"),
        (vcf(["1", "X"], 9000), GRCH38, "calls it 'chr1'"),
    ],
    ids=["37 for 38", "38 for 37", "in NCBI's FASTA", "mouse", "spelling"],
)
def test_another_genome_is_refused_from_a_small_part(content, contigs, message, save, check):
    with pytest.raises(InputError, match=message):
        check(save(content), contigs)
    assert sum(check.sizes) < len(content) / 4


@pytest.mark.parametrize("save", [bytes, bgzip])
def test_sorted_file_with_other_names_is_refused_from_a_small_part(save, check, monkeypatch):
    monkeypatch.setattr(known_fit, "_PART_BYTES", 2000)  # So that a bgzip block starts in every part.
    content = vcf([]) + run_of("2L", 15_000) + run_of("2R", 15_000)
    with pytest.raises(InputError, match="'2L', which is not among"):
        check(save(content), GRCH38)
    assert sum(check.sizes) < len(content) / 4


@pytest.mark.parametrize("save", [bytes, bgzip, gzip.compress])
def test_small_file_is_judged_by_all_its_rows(save, check):
    check(save(vcf(["z"] * 70 + ["chr1"] + ["z"] * 70)), GRCH38)
    with pytest.raises(InputError, match="'z', which is not among"):
        check(save(vcf(["z"], 140)), GRCH38)


@pytest.mark.parametrize("save", [bytes, bgzip, gzip.compress])
def test_joined_files_are_not_judged_by_their_ends_or_the_first_header(save, check):
    header, own = vcf([], declared=["z"]), run_of("chr1", 2)
    check(save(header + run_of("z", 4000) + own + run_of("z", 5000)), GRCH38)
    check(save(header + run_of("z", 4000) + own), GRCH38)


@pytest.mark.parametrize("save", [bytes, bgzip, gzip.compress])
def test_one_row_on_the_reference_is_enough(save, check):
    names = ["chr2"] * 3000 + ["chr3"] * 2000
    for place in (3000, 5000):
        check(save(vcf([*names[:place], "chrM", *names[place:]])), GRCH38)
    if save is not gzip.compress:
        with pytest.raises(InputError, match="'chr2', which is not among"):
            check(save(vcf(names)), GRCH38)
