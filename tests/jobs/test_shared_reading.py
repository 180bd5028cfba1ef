"""Whole jobs whose reading is shared."""

import gzip
import re
import sys

import pytest

from tests.helpers import jobs, servers, stopping
from tests.helpers.jobs import CUTS, finished_tasks, log_of, result
from tests.helpers.spans import small_blocks

s3, expected = servers.s3, stopping.expected

MATES = ("reads_1.fq.gz", "reads_2.fq.gz")


@pytest.fixture
def shared(monkeypatch):
    def run(*words, ranks=3, **options):
        with monkeypatch.context() as patch:
            patch.setattr(jobs, "MPISEQ", [sys.executable, "-m", "tests.helpers.shared_reading"])
            return jobs.mpiseq(*words, "--threads", 1, launcher=jobs.mpich(ranks), **options)

    return run


@pytest.fixture
def texts(small):
    return [gzip.decompress((small / name).read_bytes()) for name in MATES]


def test_either_reader_resumes_the_others_work_and_changed_reads_are_refused(
    shared, small, texts, expected, tmp_path
):
    out, first, second = tmp_path / "out", tmp_path / "1.fq", tmp_path / "2.fq.gz"
    words = ["run", "-r", small / "ref.fa", "-1", first, "-2", second, "--sample", "S", *CUTS, "-o", out]
    first.write_bytes(texts[0])
    second.write_bytes(small_blocks(texts[1]))
    shared(*words, env={"STOP_AT": "0.5"}, status=75)
    by_shared = finished_tasks(out, "align")
    shared(*words, env={"STOP_AT": "0.12"}, status=75, ranks=1)  # It streams.
    by_both = finished_tasks(out, "align")
    assert 3 <= by_shared < by_both

    first.write_bytes(texts[0][:300_000] + texts[0][300_000:].replace(b"ACGT", b"TGCA"))
    assert "have changed after record" in shared(*words, status=2).stderr
    assert finished_tasks(out, "align") == by_both

    first.write_bytes(texts[0])
    shared(*words, env={"FAIL_AT": "0.12"})
    assert log_of(out).count(f"3 ranks read {first}") == 3
    assert "retrying S, align task 0.12" in log_of(out)
    assert result(out) == expected
    align = jobs.run_json(out)["stages"]["align"]
    assert align["tasks"] == 15 - by_both
    assert all(rank["cpu_accounts"]["inflating"] > 0 for rank in align["ranks"])
    size = first.stat().st_size + second.stat().st_size
    assert size <= jobs.traffic(out, "align")["input_read"] < 1.2 * size


def test_samples_from_s3_and_from_disk_go_on_beside_bad_ones(shared, s3, small, texts, expected, tmp_path):
    for name in MATES:
        s3.client.put_object(Bucket="lab", Key=f"shared/{name}", Body=(small / name).read_bytes())
    (tmp_path / "base.fq").write_bytes(texts[0].replace(b"\nA", b"\n!", 1) * 3)
    (tmp_path / "cut.fq.gz").write_bytes(small_blocks(texts[0])[:-9000])
    rows = [f"S,s3://lab/shared/{MATES[0]},s3://lab/shared/{MATES[1]}", "T,base.fq,", "U,cut.fq.gz,"]
    (tmp_path / "sheet.csv").write_text("\n".join(["sample,fastq_1,fastq_2", *rows]))
    out = tmp_path / "out"
    said = shared(
        "run", "-r", small / "ref.fa", "--samples", tmp_path / "sheet.csv", *CUTS, "-o", out, status=1
    ).stderr
    assert re.search(r"T: \S*base.fq, record \d+: its sequence holds a character", said)
    assert re.search(r"U: \S*cut.fq.gz is truncated or damaged after record \d+", said)
    assert (log_of(out).count("ranks read"), log_of(out).count("one rank reads")) == (3, 0)
    assert result(out)[1] == expected[1]
