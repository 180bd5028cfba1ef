"""The statistics that are counted on the way, against the programs whose layouts they take."""

import json
import subprocess
import sys

import numpy as np
import pysam
import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Checkpoint, Ledger
from tests.helpers.jobs import environment, mpiseq, reads_of, records_of, run_json
from tests.helpers.statistics import assert_as_bcftools, assert_as_samtools, tool


def plots(out):
    return Ledger(out / FILE_NAME).results("S", "gather")["outputs"]["summary"]["plots"]


def all_statistics(out):
    sample = run_json(out)["samples"]["S"]
    figures = [
        sample[key] for key in ("error_rate", "median_insert_size", "qualities", "lanes", "depth", "checks")
    ]
    return figures, plots(out), (out / "S.stats.txt").read_text(), (out / "S.vcf.stats.txt").read_text()


@pytest.fixture(scope="module")
def lanes(real_set):
    folder = real_set("na12878-lanes")
    return folder, "--known-sites", folder / "known.vcf.gz", "--keep-original-qualities"


def test_a_run_s_statistics_are_those_of_its_outputs(lanes, finished_run):
    out = finished_run(*lanes)
    # pysam's samtools, because 1.16 still calls some mates that start at one place outward.
    assert_as_samtools((out / "S.stats.txt").read_text(), pysam.stats(str(out / "S.bam")))
    assert_as_bcftools((out / "S.vcf.stats.txt").read_text(), tool("bcftools", "stats", out / "S.vcf.gz"))

    primary = [record for record in records_of(out / "S.bam") if not record.flag & 0x900]
    before = np.frombuffer("".join(record.get_tag("OQ") for record in primary).encode(), np.uint8) - 33
    after = np.concatenate([record.query_qualities for record in primary])
    sample, series = run_json(out)["samples"]["S"], plots(out)
    for name, qualities, plotted in zip(
        ["before", "after"], [before, after], series["qualities"], strict=True
    ):
        assert sample["qualities"][name] == pytest.approx(
            {"mean": qualities.mean(), "q30": (qualities >= 30).mean()}
        )
        assert plotted == np.bincount(qualities, minlength=len(plotted)).tolist()
    sizes = [record.template_length for record in primary if record.template_length > 0]
    assert sample["median_insert_size"] == pytest.approx(np.median(sizes), abs=1)

    table = tool("samtools", "depth", "-aa", "-J", "-G", "SUPPLEMENTARY", out / "S.bam")
    assert sample["coverage"] == pytest.approx(np.array(table.split()[2::3], int).mean())


def test_ranks_regions_and_memory_change_no_statistic(lanes, finished_run):
    cut = finished_run(*lanes, "-n", 2, "--region-size", "30k", "--memory", "1M")
    assert all_statistics(cut) == all_statistics(finished_run(*lanes))


def test_a_gvcf_and_cram(real_set, finished_run):
    folder = real_set("na12878-small")
    out = finished_run(folder, "--caller", "haplotype", "--gvcf", "--cram")
    theirs = tool("samtools", "stats", "--reference", folder / "ref.fa", out / "S.cram")
    assert_as_samtools((out / "S.stats.txt").read_text(), theirs)
    assert_as_bcftools((out / "S.vcf.stats.txt").read_text(), tool("bcftools", "stats", out / "S.g.vcf.gz"))


def test_unsorted_single_reads(real_set, tmp_path):
    mpiseq(
        "align", *reads_of(real_set("yeast-single")), "-o", tmp_path, "--unsorted", "--chunk-bases", "500k"
    )
    assert_as_samtools((tmp_path / "S.stats.txt").read_text(), tool("samtools", "stats", tmp_path / "S.bam"))
    assert run_json(tmp_path)["samples"]["S"]["median_insert_size"] is None


@pytest.mark.parametrize("is_counted", [True, False])
def test_statistics_survive_a_resume_or_are_left_out_whole(is_counted, real_set, finished_run, tmp_path):
    folder = real_set("na12878-small")
    command = ["run", *reads_of(folder), "-o", tmp_path, "--region-size", "4k"]
    (tmp_path / ".S.bam.partial").mkdir()  # Stops the job when it comes to gather.
    mpiseq(*command, status=1)
    (tmp_path / ".S.bam.partial").rmdir()
    checkpoint = Checkpoint(tmp_path)
    key, piece = next((key, piece) for key, piece in checkpoint.items("S") if key.stage == "call")
    if not is_counted:
        checkpoint.record(key, {name: value for name, value in piece.items() if name != "statistics"})
    checkpoint.close()
    mpiseq(*command)
    assert "call" not in run_json(tmp_path)["stages"]
    if is_counted:
        assert all_statistics(tmp_path) == all_statistics(finished_run(folder))
    else:
        assert (
            not list(tmp_path.glob("*.stats.txt")) and "qualities" not in run_json(tmp_path)["samples"]["S"]
        )


def test_multiqc_reads_out(lanes, finished_run, tmp_path):
    pytest.importorskip("multiqc")
    out = finished_run(*lanes)
    offline = ["--no-version-check", "--no-megaqc-upload", "--no-ai"]
    command = [sys.executable, "-m", "multiqc", *offline, "--strict", out]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment(HOME=str(tmp_path)), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "multiqc_data" / "multiqc_data.json").read_text())
    assert set(report["report_data_sources"]) == {"Samtools", "Bcftools", "Picard", "GATK", "Mosdepth"}

    found, sample = report["report_saved_raw_data"], run_json(out)["samples"]["S"]
    assert found["multiqc_samtools_stats"]["S"]["reads_mapped"] == sample["counts"]["mapped"]
    assert found["multiqc_bcftools_stats"]["S"]["number_of_records"] == sample["variants"]["lines"]
    depth = found["multiqc_general_stats"]["S"]
    assert depth["mosdepth-mean_coverage"] == round(sample["depth"]["mean"], 2)
    assert depth["mosdepth-10_x_pc"] == pytest.approx(100 * sample["depth"]["at_least"]["10"], abs=0.01)
    verdicts = {name: check["verdict"] for name, check in sample["checks"].items()}
    assert found["multiqc_mpiseq_checks_table"]["S"] == {"overall": "warn", **verdicts}
    duplication = found["multiqc_picard_dups"]["S"]["PERCENT_DUPLICATION"]
    assert duplication == pytest.approx(sample["duplicates"]["fraction"], abs=1e-6)
    assert {"samtools_insert_size", "gatk-base-recalibrator-quality-scores-plot"} <= set(
        report["report_plot_data"]
    )
    assert not list(tmp_path.glob("multiqc_data/*versions*"))  # No program is credited that was not run.
