"""The statistics that are counted on the way, against the programs whose layouts they take."""

import json
import random
import subprocess
import sys

import numpy as np
import pysam
import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Checkpoint, Ledger
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.qc import digest, layouts
from mpiseq.tools.qc.reads import Axis, count_reads
from mpiseq.tools.qc.statistics import Statistics
from mpiseq.tools.qc.variants import count_variants
from tests.helpers.jobs import environment, mpiseq, reads_of, records_of, run_json
from tests.helpers.support import pack, require

CONTIGS = [Contig("a", 20_011), Contig("b", 700)]
HEADER = pysam.AlignmentHeader.from_references(["a", "b"], [20_011, 700])
FLAG_CHANCES = {1: 0.8, 2: 0.5, 4: 0.1, 8: 0.1, 16: 0.5, 32: 0.5, 256: 0.1, 512: 0.1, 1024: 0.2, 2048: 0.1}


def tool(program, *arguments):
    command = [require(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def rows(text, tag):
    return [line.split("\t")[1:] for line in text.splitlines() if line.startswith(f"{tag}\t")]


def assert_as_samtools(ours, theirs):
    mine, expected = ({row[0]: float(row[1]) for row in rows(text, "SN")} for text in (ours, theirs))
    assert len(mine) == 31
    assert mine.pop("error rate:") == pytest.approx(expected["error rate:"], rel=1e-5)
    assert mine == {key: expected[key] for key in mine}
    assert [row for row in rows(ours, "IS") if row[1] != "0"] == [
        r for r in rows(theirs, "IS") if r[1] != "0"
    ]


def assert_as_bcftools(ours, theirs):
    for tag in ("SN", "TSTV", "ST"):
        assert rows(ours, tag) == rows(theirs, tag) != []
    assert rows(ours, "IDD") == [row[:3] for row in rows(theirs, "IDD")]


def plots(out):
    return Ledger(out / FILE_NAME).results("S", "gather")["outputs"]["summary"]["plots"]


def all_statistics(out):
    sample = run_json(out)["samples"]["S"]
    figures = [sample[key] for key in ("error_rate", "median_insert_size", "qualities")]
    return figures, plots(out), (out / "S.stats.txt").read_text(), (out / "S.vcf.stats.txt").read_text()


def random_records(seed):
    rng = random.Random(seed)
    for number in range(1500):
        record = pysam.AlignedSegment(HEADER)
        record.query_name = f"r{number}"
        record.flag = sum(flag for flag, chance in FLAG_CHANCES.items() if rng.random() < chance)
        record.flag |= rng.choice([0x40, 0x80])
        record.reference_id, record.next_reference_id = rng.choices([0, 1], [9, 1], k=2)
        record.reference_start = rng.randrange(CONTIGS[record.reference_id].length - 200)
        record.next_reference_start = max(0, record.reference_start + rng.choice([-50, 0, 50]))
        record.template_length = rng.choice([-1, 1]) * rng.choice([0, 90, 91, 300, 8000, 9000])
        record.cigarstring = f"2H{rng.randint(1, 9)}S{rng.randint(1, 70)}M2I3=1X{rng.randint(1, 60)}D4M"
        if rng.random() < 0.95:
            record.query_sequence = "A" * record.infer_query_length()
            record.query_qualities = bytes(rng.choices(range(94), k=record.query_length))
        record.set_tags(
            [("XA", "text"), *([("NM", rng.randrange(100), rng.choice("cCsSiI"))] * (number % 9 > 0))]
        )
        yield record


@pytest.mark.parametrize("seed", range(3))
def test_any_records_count_as_in_samtools(seed, tmp_path):
    records = list(random_records(seed))
    with pysam.AlignmentFile(tmp_path / "r.bam", "wb", header=HEADER) as bam:
        for record in sorted(records, key=lambda record: (record.reference_id, record.reference_start)):
            bam.write(record)
    packed, parts = pack(HEADER, records), []
    for start, stop in [(0, 0), (0, 7), (7, len(records))]:
        part, batch = Statistics(), packed.slice(start, stop)
        count_reads(part, Axis(CONTIGS), batch, batch)
        parts.append(part.to_bytes())
    assert_as_samtools(layouts.samtools_stats(Statistics.sum(parts)), pysam.stats(str(tmp_path / "r.bam")))


@pytest.mark.parametrize(
    "targets", [None, [Interval(0, 100, 1500), Interval(0, 9000, 9003), Interval(1, 0, 300)]]
)
def test_depth_is_the_mean_of_each_window(targets):
    records, depths = list(random_records(0)), [np.zeros(contig.length) for contig in CONTIGS]
    for record in records:
        if not record.flag & 0xD04:
            depths[record.reference_id][record.reference_start : record.reference_end] += 1
    along = np.concatenate([depths[c][start:end] for c, start, end in targets] if targets else depths)
    statistics, axis, packed = (
        Statistics(),
        Axis(CONTIGS, targets and Intervals(targets)),
        pack(HEADER, records),
    )
    count_reads(statistics, axis, packed, packed)
    expected = [along[start : start + axis.width].mean() for start in range(0, len(along), axis.width)]
    assert axis.mean_depths(statistics.depth) == pytest.approx(expected)
    edge = 1403 if targets else 20_011
    assert digest.plots(statistics, axis)["depth"]["contigs"] == [["a", 0, edge], ["b", edge, len(along)]]


@pytest.mark.parametrize("seed", range(3))
def test_any_alleles_count_as_in_bcftools(seed, tmp_path):
    rng = random.Random(seed)

    def allele():
        return "".join(rng.choices("ACGTN", [4, 4, 4, 4, 1], k=rng.choice([1, 1, 1, 2, 3, 4, 70])))

    def alts():
        special = ["*", "<NON_REF>", "<*>", "<DEL>"]
        return ",".join(rng.choice([allele()] * 12 + special) for _ in range(rng.randrange(4))) or "."

    lines = "".join(f"a\t{place}\t.\t{allele()}\t{alts()}\t9\t.\t.\tGT\t.\n" for place in range(1, 3000))
    header = '##fileformat=VCFv4.2\n##contig=<ID=a>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    (tmp_path / "v.vcf").write_text(
        f"{header}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tS\n{lines}"
    )
    statistics = Statistics()
    count_variants(statistics, lines.encode())
    assert_as_bcftools(
        layouts.bcftools_stats(statistics, "v.vcf"), tool("bcftools", "stats", tmp_path / "v.vcf")
    )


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
    depths = np.array(table.split()[2::3], int).reshape(-1, series["depth"]["width"]).mean(axis=1)
    assert series["depth"]["values"] == pytest.approx(depths, rel=1e-3)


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
    assert set(report["report_data_sources"]) == {"Samtools", "Bcftools", "Picard", "GATK"}

    found, sample = report["report_saved_raw_data"], run_json(out)["samples"]["S"]
    assert found["multiqc_samtools_stats"]["S"]["reads_mapped"] == sample["counts"]["mapped"]
    assert found["multiqc_bcftools_stats"]["S"]["number_of_records"] == sample["variants"]["lines"]
    duplication = found["multiqc_picard_dups"]["S"]["PERCENT_DUPLICATION"]
    assert duplication == pytest.approx(sample["duplicates"]["fraction"], abs=1e-6)
    assert {"samtools_insert_size", "gatk-base-recalibrator-quality-scores-plot"} <= set(
        report["report_plot_data"]
    )
    assert not list(tmp_path.glob("multiqc_data/*versions*"))  # No program is credited that was not run.
