"""Whole jobs with --caller haplotype."""

import numpy as np
import pysam
import pytest

from benchmarks.real_variants import read_variants
from benchmarks.scoring import score
from benchmarks.stutter import stuttered
from mpiseq.simulation.genome import Stretch
from mpiseq.simulation.reads import Library
from mpiseq.simulation.sample import SimulatedSample, write_sample
from mpiseq.simulation.variants import Variant
from tests.helpers import jobs
from tests.helpers.calling import write_reference
from tests.helpers.jobs import EXCERPT_CUTS, error_of, mpiseq, reads_of, run_json, variant_lines
from tests.helpers.stopping import kill_in
from tests.helpers.support import require

HAPLOTYPE = ("--caller", "haplotype")
KINDS = {".vcf.gz": HAPLOTYPE, ".g.vcf.gz": (*HAPLOTYPE, "--gvcf")}


def errors(folder, calls):
    counts = score(folder / "ref.fa", folder / "truth.vcf.gz", folder / "confident.bed", calls)
    return sum(kind.errors for kind in counts)


@pytest.mark.parametrize(
    ("name", "most"), [("na12878-wgs", 3), ("na12878-lanes", 85), ("na12878-small", 0), ("hg002-hard", 3)]
)
def test_real_reads_give_few_errors(name, most, real_set, finished_run):
    assert errors(real_set(name), finished_run(real_set(name), *HAPLOTYPE) / "S.vcf.gz") <= most


def test_only_the_true_variants_of_the_amplicons_pass(real_set, finished_run):
    folder = real_set("sarscov2-amplicon")
    out = finished_run(
        folder, *HAPLOTYPE, "--ploidy", "1", "--no-markdup", "--targets", folder / "targets.bed"
    )
    passing = [call for call in pysam.VariantFile(out / "S.vcf.gz") if "PASS" in call.filter]
    truth = list(pysam.VariantFile(folder / "truth.vcf.gz"))
    assert len(truth) == 4
    assert [(call.pos, call.alleles) for call in passing] == [(true.pos, true.alleles) for true in truth]
    assert {call.samples[0]["GT"] for call in passing} == {(1,)}


@pytest.mark.parametrize("suffix", KINDS)
def test_same_lines_at_any_rank_count_and_after_a_kill(suffix, excerpt, finished_run, tmp_path):
    folder, options = excerpt, (*KINDS[suffix], *EXCERPT_CUTS)
    arguments = ["run", *reads_of(folder), "-o", tmp_path / "out", *options]
    kill_in("call", arguments, tmp_path / "out", jobs.mpich(3))
    mpiseq(*arguments, "--threads", 2, launcher=jobs.mpich(2))
    lines = variant_lines(tmp_path / "out", suffix=suffix)
    assert len(lines) > 80
    assert lines == variant_lines(finished_run(folder, *options), suffix=suffix)


@pytest.mark.parametrize("suffix", KINDS)
@pytest.mark.parametrize("name", ["excerpt", "human-mito-deep"])
def test_no_seams(name, suffix, excerpt, real_set, finished_run):
    folder = excerpt if name == "excerpt" else real_set(name)
    cut, uncut = (finished_run(folder, *KINDS[suffix], "--region-size", size) for size in ("2k", "1G"))
    assert run_json(cut)["samples"]["S"]["regions"] > 10 * run_json(uncut)["samples"]["S"]["regions"]
    assert variant_lines(cut, suffix=suffix) == variant_lines(uncut, suffix=suffix) != []


@pytest.mark.parametrize("targets", [None, [(0, 50), (99_000, 104_321), (150_000, 150_001)]])
def test_a_gvcf_covers_each_targeted_base_once(targets, excerpt, finished_run, tmp_path):
    folder, where = excerpt, []
    with pysam.FastaFile(str(folder / "ref.fa")) as fasta:
        [contig], [length] = fasta.references, fasta.lengths
    if targets:
        where = ["--targets", tmp_path / "targets.bed"]
        where[1].write_text("".join(f"{contig}\t{start}\t{end}\n" for start, end in targets))
    out = finished_run(folder, *KINDS[".g.vcf.gz"], "--region-size", "2k", *where)
    expected, found = np.zeros((2, length), int)
    for start, end in targets or [(0, length)]:
        expected[start:end] = 1
    with pysam.VariantFile(out / "S.g.vcf.gz") as gvcf:
        for record in gvcf.fetch(contig):
            found[record.start : record.stop] += 1
        # The index must know a block by its END.
        assert [block.start for block in gvcf.fetch(contig, 40, 41)] == [0]
    assert np.array_equal(found, expected)


def test_a_simulated_sample_has_at_most_half_the_other_callers_errors(data, tmp_path):
    require("freebayes")
    start, length = 52_000_000, 400_000
    with pysam.FastxFile(str(data / "human-chr20/ref.fa.gz")) as fasta:
        contig = next(fasta)
    bases = contig.sequence[start : start + length].upper()
    planted = read_variants(data / "human-chr20/na12878.vcf.gz", Stretch(contig.name, start, bases.encode()))
    sample = SimulatedSample.in_folder(tmp_path, write_reference(tmp_path, {"c": bases}).fasta)
    moved = [Variant("c", variant.start - start, variant.alleles, variant.genotype) for variant in planted]
    library = Library(depth=30, copying=stuttered)
    write_sample(np.random.default_rng(7), sample, [Stretch("c", 0, bases.encode())], moved, library)
    mpiseq("align", "-n", 2, *reads_of(tmp_path), "-o", tmp_path / "aligned")

    def errors_of(caller):
        source = ["-r", sample.reference, "--bam", tmp_path / "aligned/S.bam"]
        mpiseq("run", "-n", 2, *source, "--caller", caller, "-o", tmp_path / caller)
        return errors(tmp_path, tmp_path / caller / "S.vcf.gz")

    assert 2 * errors_of("haplotype") <= min(errors_of("bcftools"), errors_of("freebayes")) > 0


def test_a_ploidy_that_it_cannot_call_is_refused_before_aligning(small, tmp_path):
    message = error_of("run", *reads_of(small), "-o", tmp_path, *HAPLOTYPE, "--ploidy", 17, status=2)
    assert "ploidy 17" in message
    assert "align" not in jobs.log_of(tmp_path)
