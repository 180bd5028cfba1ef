"""The bcftools caller against plain bcftools, and on bwa's alignments."""

import random

import pysam
import pytest

from mpiseq.tools.callers import windows
from mpiseq.tools.callers.base import CallStats
from mpiseq.tools.callers.bcftools.fields import FIELDS
from tests.helpers import bcftools_calling as fixtures
from tests.helpers.calling import (
    align,
    genotypes,
    header_of,
    load,
    open_reference,
    other,
    plain_bcftools,
    random_bases,
    region,
    rows,
    tiles,
    whole,
    write_reference,
)
from tests.helpers.support import sam

scratch, start_caller = fixtures.scratch, fixtures.start_caller


def call_in_tiles(caller, reference, records, size, ploidy=2):
    regions = (region(records, [tile], ploidy) for tile in tiles(reference, size))
    return [caller.call(piece) for piece in regions]


@pytest.mark.parametrize("name", ["na12878-wgs", "na12878-lanes"])
def test_real_reads_give_the_lines_of_plain_bcftools_cut_or_uncut(name, data, tmp_path, start_caller):
    reference, bam = open_reference(data / name / "ref.fa"), data / name / "steps/markdup.bam"
    caller, records = start_caller(reference, max_depth=0), load(bam)
    uncut = caller.call(region(records, whole(reference)))
    assert len(uncut) > 200
    assert sorted(rows(uncut)) == plain_bcftools(tmp_path, reference.fasta, bam)
    assert rows(*call_in_tiles(caller, reference, records, 2000)) == rows(uncut)

    declared = {(field.column, field.key) for field in FIELDS}
    with pysam.VariantFile(tmp_path / "raw.vcf") as plain:
        used = {("INFO", key) for line in plain for key in line.info}
    assert used | {("FORMAT", key) for line in rows(uncut) for key in line[8].split(":")} == declared


@pytest.mark.parametrize(
    ("mpileup", "call"),
    [("-A -B --min-MQ 20 -m1 -F 0.001", "--prior 0.5"), ("-a FORMAT/ADF,FORMAT/SP,INFO/FS", "-a GP")],
)
def test_arguments_give_the_lines_of_plain_bcftools_with_them(mpileup, call, data, tmp_path, start_caller):
    reference, bam = open_reference(data / "na12878-small/ref.fa"), data / "na12878-small/steps/markdup.bam"
    caller, records = start_caller(reference, arguments=tuple(f"{mpileup} call {call}".split())), load(bam)
    lines = rows(*call_in_tiles(caller, reference, records, 2000))
    assert sorted(lines) == plain_bcftools(tmp_path, reference.fasta, bam, 2, mpileup, call)
    assert lines != rows(start_caller(reference).call(region(records, whole(reference))))

    header = caller.header("s").decode()
    for line in lines:
        assert all(f"##INFO=<ID={entry.split('=')[0]}," in header for entry in line[7].split(";"))
        assert all(header.count(f"##FORMAT=<ID={key},") == 1 for key in line[8].split(":"))


@pytest.mark.parametrize(("name", "ploidy"), [("human-mito-deep", 2), ("sarscov2-amplicon", 1)])
def test_deep_reads_give_the_same_lines_cut_or_uncut(name, ploidy, data, tmp_path, start_caller):
    reference = open_reference(data / name / "ref.fa")
    records = load(align(tmp_path, reference.fasta, *sorted((data / name).glob("reads_?.fq.gz"))))
    caller = start_caller(reference)
    uncut = caller.call(region(records, whole(reference), ploidy))
    pieces = call_in_tiles(caller, reference, records, 2000, ploidy)
    assert rows(*pieces) == rows(uncut) != []
    assert sum((piece.stats for piece in pieces), CallStats()) == uncut.stats
    assert uncut.stats.capped_reads > 1000
    if name == "sarscov2-amplicon":
        with pysam.VariantFile(data / name / "truth.vcf.gz") as truth:
            expected = [(line.chrom, str(line.pos), ".", *line.alleles, "1") for line in truth]
        assert genotypes(line for line in rows(uncut) if float(line[5]) >= 20) == expected


def simulate(folder, seed, length, depth, insert):
    """Noisy pairs, with slips and chimeras, from a diploid genome full of repeats and variants."""
    rng = random.Random(seed)
    pieces = [
        random_bases(rng.random(), rng.randint(5, 80))
        + random_bases(rng.random(), rng.randint(1, 4)) * rng.randint(1, 9)
        for _ in range(length // 55)
    ]
    # A second copy of a stretch makes reads of low mapping quality.
    reference = write_reference(folder, {"c": "".join(pieces), "copy": "".join(pieces[10:20])})

    def mutate(piece):
        at = rng.randrange(len(piece))
        snp = piece[:at] + other(piece[at]) + piece[at + 1 :]
        return rng.choices([piece, snp, piece[: -rng.randint(1, 6)], piece + piece[-4:]], [40, 4, 1, 1])[0]

    shared = list(map(mutate, pieces))
    haplotypes = ["".join(map(mutate, shared)) for _ in range(2)]

    def sequence(template):
        qualities = rng.choices([40, 30, 20, 8, 2], [60, 20, 12, 6, 2], k=100)
        if rng.random() < 0.05:
            at = rng.randrange(100)
            template = template[:at] + rng.choice([template[at + 1 :], template[at - 1 :], template[::-1]])
        bases = [
            rng.choice("ACGT") if rng.random() < 2 * 10 ** (-quality / 10) else base
            for base, quality in zip(template, qualities, strict=False)
        ]
        return f"{''.join(bases)}\n+\n{''.join(chr(33 + quality) for quality in qualities[: len(bases)])}\n"

    with (folder / "1.fq").open("w") as first, (folder / "2.fq").open("w") as second:
        for number in range(length * depth // 200):
            haplotype, size = rng.choice(haplotypes), max(102, int(rng.gauss(insert, 40)))
            fragment = haplotype[(start := rng.randrange(len(haplotype) - size)) : start + size]
            first.write(f"@r{number}\n{sequence(fragment)}")
            second.write(f"@r{number}\n{sequence(pysam.reverse_complement(fragment))}")
    return reference, align(folder, reference.fasta, folder / "1.fq", folder / "2.fq")


@pytest.mark.parametrize(
    ("depth", "insert", "ploidy"), [(3, 170, 2), (10, 300, 1), (25, 170, 2), (120, 220, 2)]
)
def test_simulated_reads_give_the_lines_of_plain_bcftools(
    depth, insert, ploidy, tmp_path, start_caller, monkeypatch
):
    monkeypatch.setattr(windows, "MAX_BASES", 3000)
    reference, bam = simulate(tmp_path, depth, 500_000 // depth, depth, insert)
    calls = start_caller(reference, max_depth=0).call(region(load(bam), whole(reference), ploidy))
    assert calls.stats.snps > 5
    assert calls.stats.indels > 2
    assert sorted(rows(calls)) == plain_bcftools(tmp_path, reference.fasta, bam, ploidy)


def test_a_quality_that_htslib_moves_between_gapped_mates_is_not_overlooked(tmp_path, start_caller):
    # The reads are too long for BAQ, which would hide the effect.
    left, right = random_bases(5, 176) + "A", random_bases(6, 600)
    reference = write_reference(tmp_path, {"c": f"{left}TTTTTTGC{right}"})
    lines = [
        f"r8563 99 c 101 60 77M6D523M = 117 622 {left[100:]}CC{right[:521]} {'I' * 77}#{'I' * 522}",
        f"r8563 147 c 117 60 62M6D538M = 101 -622 {left[116:]}TC{right[:537]} {'I' * 600}",
    ]
    header = header_of(reference)
    (tmp_path / "mates.sam").write_text(str(header) + "\n".join(lines).replace(" ", "\t") + "\n")
    expected = plain_bcftools(tmp_path, reference.fasta, tmp_path / "mates.sam")
    assert ["184", ".", "G", "C"] in [line[1:5] for line in expected]
    assert rows(start_caller(reference).call(region(sam(header, *lines), whole(reference)))) == expected
