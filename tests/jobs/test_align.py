"""The forms that `mpiseq align` writes."""

import pysam
import pytest

from tests.helpers import jobs
from tests.helpers.calling import random_bases, write_reference
from tests.helpers.jobs import error_of, mpiseq, reads_of, records_digest, records_of, run_json

CHUNKS = ("--chunk-bases", "500k")


@pytest.fixture(scope="module")
def folder(real_set):
    return real_set("na12878-lanes")


@pytest.fixture(scope="module")
def align(folder, tmp_path_factory):
    def run(*options):
        out = tmp_path_factory.mktemp("out")
        mpiseq("align", *reads_of(folder), *CHUNKS, "-o", out, *options)
        return out

    return run


@pytest.fixture(scope="module")
def unsorted(align):
    return align("--unsorted", "-n", 3)


def lines(folder, *paths):
    """CRAM keeps tags, but not their order."""
    return [
        (*record.to_string().split("\t")[:11], record.get_tag("RG"), record.get_tag("AS"))
        for path in paths
        for record in pysam.AlignmentFile(path, reference_filename=str(folder / "ref.fa"))
    ]


def test_the_default_is_the_bam_of_run_without_calls(align, folder, finished_run):
    out, whole = align("-n", 2), finished_run(folder, *CHUNKS)
    assert records_digest(out) == records_digest(whole)
    assert sorted(path.name for path in out.glob("S.*")) == [
        "S.bam",
        "S.bam.bai",
        "S.callable.bed.gz",
        "S.markdup.txt",
        "S.mosdepth.global.dist.txt",
        "S.mosdepth.summary.txt",
        "S.stats.txt",
    ]
    assert pysam.AlignmentFile(out / "S.bam").count("chr20_10m", 100_000, 200_000) > 5000


def test_unsorted_keeps_the_input_order_and_skips_the_shuffle(unsorted, folder, finished_run):
    records = records_of(unsorted / "S.bam")
    names = [read.name.partition("/")[0] for read in pysam.FastxFile(str(folder / "reads_1.fq.gz"))]
    assert [record.query_name for record in records if record.flag & 0x940 == 0x40] == names
    assert list(run_json(unsorted)["stages"]) == ["align", "statistics", "gather"]
    assert sorted(path.name for path in unsorted.glob("S.*")) == ["S.bam", "S.stats.txt"]
    pysam.sort("-o", str(unsorted / "sorted.bam"), str(unsorted / "S.bam"))
    assert lines(folder, unsorted / "sorted.bam") == lines(
        folder, finished_run(folder, *CHUNKS, "--no-markdup") / "S.bam"
    )
    jobs.assert_valid_bam(unsorted / "S.bam")


@pytest.mark.parametrize("suffix", ["bam", "sam", "cram"])
def test_no_merge_leaves_a_valid_file_for_each_chunk(suffix, align, unsorted, folder):
    out = align("--no-merge", *([f"--{suffix}"] if suffix != "bam" else []), "-n", 2)
    parts = sorted(out.glob("S.part-*"))
    assert [path.name for path in parts] == [f"S.part-{n:06}.{suffix}" for n in range(5)]
    assert lines(folder, *parts) == lines(folder, unsorted / "S.bam")


@pytest.mark.parametrize(
    ("suffix", "options"), [("sam", []), ("cram", []), ("sam", ["--unsorted"]), ("cram", ["--unsorted"])]
)
def test_other_formats_without_unmapped_reads(suffix, options, align, unsorted, folder, finished_run):
    everything = lines(folder, (unsorted if options else finished_run(folder, *CHUNKS)) / "S.bam")
    mapped = [line for line in everything if not int(line[1]) & 4]
    assert (
        lines(folder, align(f"--{suffix}", "--drop-unmapped", *options) / f"S.{suffix}")
        == mapped
        != everything
    )


@pytest.mark.parametrize("suffix", ["bam", "sam", "cram"])
def test_a_part_whose_reads_are_all_dropped_is_a_valid_empty_file(suffix, tmp_path):
    bases, foreign = random_bases(1, 3000), random_bases(2, 3000)
    fasta = write_reference(tmp_path, {"c": bases}).fasta
    reads = [source[at : at + 100] for source in (foreign, bases) for at in range(0, 3000, 100)]
    (tmp_path / "reads.fq").write_text(
        "".join(f"@{n}\n{read}\n+\n{'I' * 100}\n" for n, read in enumerate(reads))
    )
    options = ["--no-merge", "--drop-unmapped", "--chunk-bases", 2000, *[f"--{suffix}"] * (suffix != "bam")]
    mpiseq(
        "align", "-r", fasta, "-1", tmp_path / "reads.fq", "--sample", "S", "-o", tmp_path / "out", *options
    )
    parts = sorted(tmp_path.glob(f"out/S.part-*.{suffix}"))
    found = [[record.query_sequence for record in pysam.AlignmentFile(part)] for part in parts]
    assert found == [[], reads[30:40], reads[40:]]


def test_restart_removes_old_parts_and_a_change_of_order_is_refused(align, folder):
    out = align("--no-merge")
    arguments = ["align", *reads_of(folder), *CHUNKS, "-o", out]
    assert "--unsorted was true" in error_of(*arguments, status=2)
    mpiseq(*arguments, "--unsorted", "--restart")
    assert sorted(path.name for path in out.glob("S.*")) == ["S.bam", "S.stats.txt"]


def test_a_sample_sheet_gives_a_read_group_for_each_lane(folder, tmp_path):
    mpiseq(
        "align",
        "-r",
        folder / "ref.fa",
        "--samples",
        folder / "lanes.tsv",
        "--unsorted",
        "-o",
        tmp_path,
        "-n",
        3,
    )
    groups = [record.get_tag("RG") for record in records_of(tmp_path / "NA12878.bam")]
    assert groups == sorted(groups) and len(set(groups)) == 16
