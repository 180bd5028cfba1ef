"""The accuracy benchmark, which runs whole jobs."""

import json
import runpy

import numpy as np
import pysam
import pytest

from benchmarks import accuracy as benchmark
from benchmarks.scoring import Counts, score
from benchmarks.truth_sets import SETS, Simulated, truth_set
from mpiseq.formats.contigs import Contig
from mpiseq.simulation.genome import random_genome, write_fasta
from mpiseq.simulation.variants import random_variants, write_vcf


@pytest.fixture(scope="module")
def independent_score(data):
    tool = runpy.run_path(str(data.parent / "tools" / "score.py"))["score"]
    return lambda *arguments: tuple(Counts(n["tp"], n["fp"], n["fn"]) for n in tool(*arguments).values())


def test_the_benchmark_reports_and_reuses_calls(data, independent_score, tmp_path, capsys):
    def run(*options):
        arguments = ["--work", str(tmp_path / "my work"), "--sets", "na12878-small", "--callers", "bcftools"]
        assert benchmark.main([*arguments, *options]) == 0
        return [line.replace("|", "").split() for line in capsys.readouterr().out.splitlines()]

    lines = run("--errors", "--min-qual", "150")
    sample = truth_set("na12878-small", data, tmp_path / "my work")
    calls = sample.calls("bcftools")
    snps, indels = independent_score(sample.reference, sample.truth, sample.confident, calls, 150)
    assert snps.true_positives > 20 and snps.false_negatives
    assert lines[-1][2:5] == list(map(str, vars(snps).values()))
    listed = [line for line in lines if line[:1] in (["false"], ["missed"])]
    assert len(listed) == int(lines[-1][-1]) == snps.errors + indels.errors
    assert ["missed", "SNP", "chr20_10m:103358", "A>C", "1/0", "103358", "A>C", "0/1"] in [
        line[:8] for line in listed
    ]
    results = json.loads((tmp_path / "my work" / "accuracy.json").read_text())["results"]
    assert [(row["type"], row["f1"]) for row in results] == [("snps", snps.f1), ("indels", indels.f1)]
    assert (tmp_path / "my work" / "precision-recall.png").read_bytes().startswith(b"\x89PNG")

    def times():
        return sample.bam().stat().st_mtime_ns, calls.stat().st_mtime_ns

    aligned, called = times()
    assert run() == run() and times() == (aligned, called)
    run("--again", "bcftools")
    assert times()[0] == aligned and times()[1] > called


def test_a_simulated_set_is_called_well_and_forgets_its_calls_when_it_changes(tmp_path, monkeypatch):
    rng, source = np.random.default_rng(5), tmp_path / "human-chr20"
    [contig] = random_genome(rng, {"20": 30_000})
    source.mkdir()
    write_fasta(source / "ref.fa", [contig])
    pysam.tabix_compress(str(source / "ref.fa"), str(source / "ref.fa.gz"))
    write_vcf(source / "na12878.vcf.gz", [Contig("20", 30_000)], random_variants(rng, contig), "s")

    monkeypatch.setitem(SETS, "tiny", Simulated(30, 5000, seed=1))
    sample = truth_set("tiny", tmp_path, tmp_path / "work", 20_000)
    bam, calls = sample.bam(), sample.calls("bcftools")
    assert sample.confident.read_text() == "20\t5400\t24600\n"
    assert score(sample.reference, sample.truth, sample.confident, calls).snps.f1 > 0.9
    monkeypatch.setitem(SETS, "tiny", Simulated(30, 5000, seed=2))
    truth_set("tiny", tmp_path, tmp_path / "work", 20_000)
    assert not bam.exists() and not calls.exists()
