"""Recalibration, realignment, targets, lanes, samples and callers, in whole jobs."""

import shutil
import subprocess

import pysam
import pytest

from tests.helpers import jobs
from tests.helpers.jobs import (
    FINE_CUTS,
    error_of,
    mpiseq,
    reads_of,
    records_of,
    result,
    run_json,
    variant_lines,
)
from tests.helpers.stopping import kill_in
from tests.helpers.support import require


def all_steps(folder):
    return ("--known-sites", folder / "known.vcf.gz", "--realign", "--keep-original-qualities")


def with_table(out, sample="S"):
    return *result(out, sample), (out / f"{sample}.recal.txt").read_text()


def fields(out, *columns, sample="S"):
    return [[line.rstrip().split("\t")[column] for column in columns] for line in variant_lines(out, sample)]


def genotypes(out, sample="S"):
    return [(*site, call.partition(":")[0]) for *site, call in fields(out, 0, 1, 3, 4, 9, sample=sample)]


def test_all_steps_give_one_answer_without_seams(real_set, finished_run, tmp_path):
    folder = real_set("na12878-wgs")
    uncut = finished_run(
        folder, *all_steps(folder), *FINE_CUTS, "--region-size", "1G", "--memory", "1G", "--threads", 3
    )
    arguments = ["run", *reads_of(folder), *all_steps(folder), *FINE_CUTS, "-o", tmp_path / "out"]
    kill_in("call", arguments, tmp_path / "out", jobs.mpich(3))
    mpiseq(*arguments, "--threads", 2, launcher=jobs.open_mpi(2))
    sample = run_json(tmp_path / "out")["samples"]["S"]
    assert sample["chunks"] >= 20 and sample["regions"] >= 20 and sample["counts"]["realigned"] > 50
    assert with_table(tmp_path / "out") == with_table(uncut)
    records = records_of(uncut / "S.bam")
    assert (
        sum(pysam.qualities_to_qualitystring(r.query_qualities) != r.get_tag("OQ") for r in records) > 50_000
    )
    jobs.assert_valid_bam(uncut / "S.bam", folder / "ref.fa")


def test_lanes_give_one_answer_and_picards_metrics(real_set, tmp_path):
    folder = real_set("na12878-lanes")
    arguments = [
        "run",
        "-r",
        folder / "ref.fa",
        "--samples",
        folder / "lanes.tsv",
        *all_steps(folder),
        *FINE_CUTS,
    ]
    mpiseq(*arguments, "-o", tmp_path / "cut", "-n", 3, "--region-size", "12k")
    mpiseq(*arguments, "-o", tmp_path / "uncut", "--region-size", "1G", "--memory", "1G", "--threads", 3)
    ((name, sample),) = run_json(tmp_path / "cut")["samples"].items()
    assert sample["chunks"] >= 20 and sample["regions"] >= 20
    assert with_table(tmp_path / "cut", name) == with_table(tmp_path / "uncut", name)

    mpiseq("align", *arguments[1:5], "-o", tmp_path / "plain", "-n", 2)
    bam = tmp_path / "plain" / f"{name}.bam"
    assert (
        len({record.get_tag("RG") for record in records_of(bam)})
        == len(pysam.AlignmentFile(bam).header["RG"])
        == 16
    )
    jobs.picard("MarkDuplicates", "-I", bam, "-O", tmp_path / "p.bam", "-M", tmp_path / "p.txt")
    ours, theirs = (
        path.read_text().partition("## METRICS CLASS")[2].partition("\n\n")[0].splitlines()
        for path in (bam.with_suffix(".markdup.txt"), tmp_path / "p.txt")
    )
    assert ours == theirs and len(ours) == 4


def test_our_table_can_be_applied_again_and_binned(real_set, finished_run, tmp_path):
    folder = real_set("na12878-small")
    learnt = finished_run(folder, "--known-sites", folder / "known.vcf.gz")
    arguments = ["run", *reads_of(folder), "--recal-table", learnt / "S.recal.txt"]
    mpiseq(*arguments, "-o", tmp_path / "again")
    assert result(tmp_path / "again") == result(learnt) != result(finished_run(folder))
    mpiseq(*arguments, "-o", tmp_path / "binned", "--quality-bins", "10,20,30")
    qualities = {q for record in records_of(tmp_path / "binned" / "S.bam") for q in record.query_qualities}
    assert {q for q in qualities if q >= 6} == {10, 20, 30}
    assert "no rows for the read group T" in error_of(*arguments, "--sample", "T", "-o", tmp_path / "other")


def test_amplicons_give_their_four_variants(real_set, finished_run):
    folder = real_set("sarscov2-amplicon")
    out = finished_run(folder, "--no-markdup", "--ploidy", "1", "--targets", folder / "targets.bed")
    truth = subprocess.check_output(
        [require("bcftools"), "norm", "-f", folder / "ref.fa", folder / "truth.vcf.gz"], text=True
    )
    expected = [[row[1], row[3], row[4]] for row in map(str.split, truth.splitlines()) if row[0][0] != "#"]
    assert len(expected) == 4
    assert [site for *site, quality in fields(out, 1, 3, 4, 5) if float(quality) >= 20] == expected
    assert {call[-1] for call in genotypes(out)} == {"1"}


def test_targets_limit_calls_and_counts_but_not_the_bam(small, finished_run, tmp_path):
    contig = pysam.FastaFile(str(small / "ref.fa")).references[0]
    (tmp_path / "t.bed").write_text(f"track name=x\r\n{contig} 10000 30000\r\n")
    (tmp_path / "x.bed").write_text(f"{contig}\t15000\t20000\n")
    options = ["--targets", tmp_path / "t.bed", "--target-padding", 2000, "--exclude", tmp_path / "x.bed"]
    out, whole = finished_run(small, *options), finished_run(small)
    assert jobs.records_digest(out) == jobs.records_digest(whole)
    wanted = [
        line
        for line, (name, position) in zip(variant_lines(whole), fields(whole, 0, 1), strict=True)
        if name == contig and (8000 < int(position) <= 15000 or 20000 < int(position) <= 32000)
    ]
    assert variant_lines(out) == wanted and len(wanted) > 10

    with pysam.AlignmentFile(out / "S.bam") as bam:
        reads = [r for r in bam if not r.flag & 0x904]
    overlaps = [
        sum(
            max(0, min(r.reference_end, end) - max(r.reference_start, start))
            for start, end in ((10000, 15000), (20000, 30000))
        )
        * (r.reference_name == contig)
        for r in reads
    ]
    assert run_json(out)["samples"]["S"]["targets"] == {
        "bases": 15000,
        "on_target_rate": sum(map(bool, overlaps)) / len(reads),
        "coverage": sum(bases for bases, r in zip(overlaps, reads, strict=True) if not r.is_duplicate)
        / 15000,
    }

    def observations(*more):
        table = finished_run(small, "--known-sites", small / "known.vcf.gz", *more) / "S.recal.txt"
        return int(table.read_text().partition("RecalTable0")[2].splitlines()[2].split()[-2])

    assert 0.3 < observations(*options) / observations() < 0.45


def test_a_ploidy_map_sets_genotypes_by_region(small, finished_run, tmp_path):
    contig = pysam.FastaFile(str(small / "ref.fa")).references[0]
    (tmp_path / "p.bed").write_text(f"{contig}\t0\t30000\t1\n")
    calls = genotypes(finished_run(small, "--ploidy-map", tmp_path / "p.bed"))
    haploid = [call for call in calls if call[0] == contig and int(call[1]) <= 30000]
    assert haploid and {call[-1] for call in haploid} == {"1"}
    assert calls[len(haploid) :] == [
        c for c in genotypes(finished_run(small)) if c[0] != contig or int(c[1]) > 30000
    ]


@pytest.mark.parametrize("option", ["--targets", "--exclude", "--ploidy-map", "--known-sites"])
def test_contig_mismatches_are_found_before_aligning(option, small, tmp_path):
    contig = pysam.FastaFile(str(small / "ref.fa")).references[0]
    bare = contig.removeprefix("chr")
    vcf = (
        f"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n{bare}\t5\t.\tA\tC\t.\t.\t.\n"
    )
    (tmp_path / "file").write_text(vcf if option == "--known-sites" else f"{bare}\t0\t10\t1\n")
    message = error_of("run", *reads_of(small), option, tmp_path / "file", "-o", tmp_path / "out", "-n", 2)
    assert contig in message and bare in message.replace(contig, "")
    assert "align" not in jobs.log_of(tmp_path / "out").partition("error")[0]


def test_a_bad_sample_fails_alone_and_finished_ones_stay(real_set, finished_run, tmp_path):
    folder, out, sheet = real_set("na12878-small"), tmp_path / "out", tmp_path / "sheet.csv"
    for name in ("S", "broken", "later"):
        for mate in (1, 2):
            shutil.copyfile(folder / f"reads_{mate}.fq.gz", tmp_path / f"{name}_{mate}.fq.gz")
    (tmp_path / "broken_2.fq.gz").write_bytes((folder / "reads_2.fq.gz").read_bytes()[:-500])

    def write_sheet(*names):
        rows = [f"p{name},{name},{int(name == 'later')},L1,{name}_1.fq.gz,{name}_2.fq.gz" for name in names]
        sheet.write_text("\n".join(["patient,sample,status,lane,fastq_1,fastq_2", *rows]))

    arguments = ["run", "-r", folder / "ref.fa", "--samples", sheet, "-o", out, "-n", 3]
    write_sheet("broken", "S", "absent")
    message = error_of(*arguments)
    assert "absent, broken failed" in message and "truncated" in message and "cannot read" in message
    assert {name: s["state"] for name, s in run_json(out)["samples"].items()} == {
        "broken": "failed",
        "S": "complete",
        "absent": "failed",
    }
    assert {path.name.partition(".")[0] for path in out.glob("*.*")} == {
        "S",
        "qc",
        "run",
        "report",
        "checkpoint",
    }
    assert variant_lines(out) == variant_lines(finished_run(folder))

    made = (out / "S.bam").stat().st_mtime_ns
    write_sheet("S")
    mpiseq(*arguments)
    assert run_json(out)["state"] == "complete"
    shutil.copyfile(folder / "reads_2.fq.gz", tmp_path / "broken_2.fq.gz")
    write_sheet("broken", "S", "later")
    assert "tumour: later" in mpiseq(*arguments).stderr
    assert (out / "S.bam").stat().st_mtime_ns == made
    assert run_json(out)["state"] == "complete" and run_json(out)["stages"]["align"]["tasks"] == 2
    assert variant_lines(out, "later") == variant_lines(out, "broken") == variant_lines(out)


def test_alignments_in_and_cram_out(excerpt, finished_run, tmp_path):
    first = finished_run(excerpt)
    pysam.sort("-n", "-o", str(tmp_path / "by name.bam"), str(first / "S.bam"))
    mpiseq(
        "run",
        "-r",
        excerpt / "ref.fa",
        "--bam",
        tmp_path / "by name.bam",
        "--cram",
        "-o",
        tmp_path / "a",
        "-n",
        3,
    )
    mpiseq("run", "-r", excerpt / "ref.fa", "--bam", tmp_path / "a" / "S.cram", "-o", tmp_path / "b", "-n", 2)

    def content(out):
        return sorted(
            (r.to_string().split("\t")[:11], sorted(r.get_tags())) for r in records_of(out / "S.bam")
        )

    assert content(tmp_path / "b") == content(first)
    assert genotypes(tmp_path / "a") == genotypes(tmp_path / "b") == genotypes(first)
    assert (tmp_path / "b" / "S.markdup.txt").read_text() == (first / "S.markdup.txt").read_text()
    assert (tmp_path / "a" / "S.cram.crai").exists() and not (tmp_path / "a" / "S.bam").exists()


def test_freebayes_gives_the_sites_and_genotypes_of_an_uncut_run(excerpt, tmp_path):
    freebayes = require("freebayes")
    mpiseq("run", *reads_of(excerpt), "--caller", "freebayes", "--region-size", "5k", "-o", tmp_path, "-n", 2)
    uncut = subprocess.check_output([freebayes, "-f", excerpt / "ref.fa", tmp_path / "S.bam"], text=True)
    rows = [line.split("\t") for line in uncut.splitlines() if line[0] != "#"]
    assert genotypes(tmp_path) == [(*row[:2], *row[3:5], row[9].partition(":")[0]) for row in rows]


@pytest.mark.parametrize("aligner", ["bwa-mem3", "bwa-mem"])
def test_aligner_arguments_and_a_read_group_reach_the_records(aligner, real_set, tmp_path):
    folder = real_set("na12878-small")
    options = "-Y -k 15 -w 50 -B 6 -O 5,7 -E 2 -L 3,9 -U 9 -T 50 -c 100"
    reference = shutil.copy(folder / "ref.fa", tmp_path)
    subprocess.run([require("bwa"), "index", reference], check=True, capture_output=True)
    command = ["bwa", "mem", *options.split(), reference, *sorted(folder.glob("reads_?.fq.gz"))]
    theirs = [
        line.split("\t")[:11]
        for line in subprocess.check_output(command, text=True).splitlines()
        if line[0] != "@"
    ]
    group = r"@RG\tID:lane 1\tSM:S\tLB:x\tPL:ILLUMINA"
    arguments = ["run", *reads_of(folder), "--aligner", aligner, "--no-markdup", "-o", tmp_path / "out"]
    mpiseq(*arguments, "--aligner-args", options, "--read-group", group)
    ours = records_of(tmp_path / "out" / "S.bam")
    assert sorted(record.to_string().split("\t")[:11] for record in ours) == sorted(theirs)
    assert {record.get_tag("RG") for record in ours} == {"lane 1"}
    assert "--chunk-bases" in error_of(*arguments, "--aligner-args", "-K9", status=2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--gvcf"], "--gvcf"),
        (["--ploidy", "3"], "ploidy 3"),
        (["--aligner-args", "-M"], "--aligner bwa-mem"),
    ],
)
def test_what_a_tool_cannot_do_is_refused_before_aligning(options, expected, small, tmp_path):
    assert expected in error_of("run", *reads_of(small), *options, "-o", tmp_path, status=2)
    assert not jobs.finished_tasks(tmp_path, "align")
