"""Reads in several files: repeated options, empty lanes, and files that are gone once their sample is finished."""

import gzip

import pysam
import pytest

from tests.helpers.jobs import error_of, mpiseq, records_of, result, run_json, variant_lines


@pytest.fixture
def lanes(small, tmp_path):
    """The folder of the lanes a and b, and of e, which is empty."""
    for mate in (1, 2):
        lines = gzip.decompress((small / f"reads_{mate}.fq.gz").read_bytes()).splitlines(keepends=True)
        for lane, part in {"a": lines[:4000], "b": lines[4000:8000], "e": []}.items():
            (tmp_path / f"{lane}{mate}.fq.gz").write_bytes(gzip.compress(b"".join(part), 1))
    (tmp_path / "ref.fa").symlink_to(small / "ref.fa")
    return tmp_path


def flags(lanes):
    return [word for lane in lanes for word in ("-1", f"{lane}1.fq.gz", "-2", f"{lane}2.fq.gz")]


def sheet(folder, **samples):
    rows = [f"{name},{lane}1.fq.gz,{lane}2.fq.gz" for name, lanes in samples.items() for lane in lanes]
    (folder / "sheet.csv").write_text("\n".join(["sample,fastq_1,fastq_2", *rows]))
    return ["--samples", "sheet.csv"]


def test_repeated_flags_are_a_sheets_lanes_and_an_empty_one_is_a_warning(lanes):
    run = ["run", "-r", "ref.fa", "--caller", "haplotype"]
    mpiseq(*run, *sheet(lanes, S="ab"), "-o", "sheet", cwd=lanes)
    said = mpiseq(*run, *flags("abe"), "--sample", "S", "-o", "flags", "-n", 2, cwd=lanes).stderr
    assert "warning: e1.fq.gz holds no reads" in said
    sample = run_json(lanes / "flags")["samples"]["S"]
    assert sample["counts"]["reads"] == 4000 and sample["empty_lanes"] == ["S.3"]
    assert result(lanes / "flags") == result(lanes / "sheet")

    assert (
        "holds no reads" in mpiseq("split", *flags("abe"), "--sample", "S", "-o", "split", cwd=lanes).stderr
    )
    mpiseq(*run, "--chunks", "split", "-o", "chunks", cwd=lanes)
    assert result(lanes / "chunks") == result(lanes / "sheet")
    assert "3 lanes" in mpiseq(*run, *flags("abe"), "-o", "dry", "--dry-run", cwd=lanes).stdout


def test_a_sample_of_empty_lanes_fails_until_one_is_filled(lanes):
    for mate in (1, 2):
        (lanes / f"f{mate}.fq.gz").touch()
    call = ["align", "-r", "ref.fa", *flags("ef"), "--sample", "S", "-o", "out"]
    for _ in range(2):
        assert "nor does any other lane of S" in error_of(*call, cwd=lanes)
    for mate in (1, 2):
        (lanes / f"a{mate}.fq.gz").replace(lanes / f"f{mate}.fq.gz")
    mpiseq(*call, cwd=lanes)
    assert len(records_of(lanes / "out" / "S.bam")) >= 2000


def test_a_finished_samples_reads_may_go_but_are_needed_to_redo_it(lanes):
    call, out = ["align", "-r", "ref.fa", "-o", "out"], lanes / "out"
    mpiseq(*call, *sheet(lanes, A="a"), cwd=lanes)
    made = (out / "A.bam").stat()
    for mate in (1, 2):
        (lanes / f"a{mate}.fq.gz").unlink()
    mpiseq(*call, *sheet(lanes, A="a", B="b"), cwd=lanes)
    assert [sample["state"] for sample in run_json(out)["samples"].values()] == ["complete"] * 2
    assert "A: 1 lane" in mpiseq("run", *call[1:], "--samples", "sheet.csv", "--dry-run", cwd=lanes).stdout

    assert "cannot read" in error_of(*call, "--samples", "sheet.csv", "--restart", cwd=lanes)
    assert "x1.fq.gz" in error_of(*call, *sheet(lanes, A="x", B="b"), cwd=lanes)  # Other reads, or a slip.
    assert run_json(out)["state"] == "complete" and mpiseq("status", out).stdout.startswith("complete")
    (out / "A.bam").rename(lanes / "away.bam")
    assert "a1.fq.gz" in error_of(*call, *sheet(lanes, A="a"), cwd=lanes)
    (lanes / "away.bam").rename(out / "A.bam")
    mpiseq(*call, *sheet(lanes, A="a", B="b"), cwd=lanes)
    assert (out / "A.bam").stat().st_mtime_ns == made.st_mtime_ns and (out / "B.bam").exists()


def test_further_bams_join_their_sample_even_with_mates_apart(small, finished_run, tmp_path):
    whole = finished_run(small) / "S.bam"
    with pysam.AlignmentFile(whole) as source:
        header, records = source.header.to_dict(), list(source)
    other = {**header, "RG": [{**header["RG"][0], "SM": "T"}]}
    shares = {"one": (header, records[::2]), "two": (header, records[1::2]), "other": (other, records[:500])}
    for name, (own_header, own) in shares.items():
        with pysam.AlignmentFile(tmp_path / f"{name}.bam", "wb", header=own_header) as bam:
            for record in own:
                bam.write(record)
    run = ["run", "-r", small / "ref.fa", "--caller", "haplotype"]
    mpiseq(*run, "--bam", whole, "-o", tmp_path / "whole")
    mpiseq(*run, *(f"--bam={tmp_path / name}.bam" for name in shares), "-o", tmp_path / "parts", "-n", 2)
    assert variant_lines(tmp_path / "whole") and result(tmp_path / "parts") == result(tmp_path / "whole")
    assert len(records_of(tmp_path / "parts" / "T.bam")) == 500
