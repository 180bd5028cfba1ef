"""Jobs that read the chunks of a split."""

import gzip
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpiseq.formats.fastq.split import MANIFEST, read_manifest
from mpiseq.pipelines.reads import chunks
from tests.helpers.jobs import error_of, finished_tasks, mpiseq, records_digest, result, running, wait_for
from tests.helpers.servers import client_environment, s3_server
from tests.helpers.support import fastq

CUTS = ("--chunk-bases", "100k")


@pytest.fixture(scope="module")
def pairs(small, tmp_path_factory):
    """3,000 interleaved pairs, and the OUT of a run that streams them."""
    folder = tmp_path_factory.mktemp("pairs")
    mates = [gzip.decompress((small / f"reads_{n}.fq.gz").read_bytes()).splitlines(True) for n in (1, 2)]
    text = b"".join(b"".join(lines[start : start + 4]) for start in range(0, 12_000, 4) for lines in mates)
    (folder / "reads.fq").write_bytes(text)
    reads = ["-1", folder / "reads.fq", "--interleaved", "--sample", "S", *CUTS]
    mpiseq("run", "-r", small / "ref.fa", *reads, "-o", folder / "out")
    return folder / "reads.fq", folder / "out"


def test_a_run_that_starts_during_the_split_equals_the_streamed_run(small, pairs, tmp_path):
    text, pipe, folder, out = pairs[0].read_bytes(), tmp_path / "pipe", tmp_path / "split", tmp_path / "out"
    os.mkfifo(pipe)
    splitting = ["split", "-1", pipe, "--interleaved", *CUTS, "-o", folder]
    with running(*splitting) as splitter:
        with ThreadPoolExecutor() as pool, pipe.open("wb") as writer:
            arguments = ["-r", small / "ref.fa", "--chunks", folder, "--sample", "S", "-o", out]
            job = pool.submit(mpiseq, "run", "-n", 2, *arguments)
            writer.write(text[:-5000])
            writer.flush()
            wait_for(lambda: job.done() or finished_tasks(out, chunks.STAGE), splitter)
            assert read_manifest(folder, 0).state == "writing"
            assert "another `mpiseq split` is writing" in error_of(*splitting, status=2)
            writer.write(text[-5000:])
        job.result()
        assert splitter.wait() == 0
    assert result(out) == result(pairs[1])


def test_a_job_resumes_after_its_split_fell_silent_and_was_repeated(small, pairs, tmp_path):
    folder, out = tmp_path / "split", tmp_path / "out"
    splitting = ["split", "--interleaved", "--sample", "S", *CUTS, "-o", folder, "--restart", "-1"]
    job = ["align", "-r", small / "ref.fa", "--chunks", folder, "-o", out, "--threads", 1]
    mpiseq(*splitting, pairs[0])
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["lanes"][0] |= {"chunks": 5, "complete": False}
    (folder / MANIFEST).write_text(json.dumps(manifest | {"state": "writing"}))
    assert "silent" in error_of(*job, "--heartbeat-timeout", 3, status=75)
    assert finished_tasks(out, chunks.STAGE)

    shutil.rmtree(folder)
    changed = pairs[0].read_text().replace("\nA", "\nC", 50)
    mpiseq(*splitting, "-", input=changed)
    assert "000-000000.fq.gz have changed" in error_of(*job, status=2)

    mpiseq(*splitting, pairs[0])
    (folder / "000-000007.fq.gz").rename(tmp_path / "away")
    assert "000-000007.fq.gz is missing" in error_of(*job)
    (tmp_path / "away").rename(folder / "000-000007.fq.gz")
    mpiseq(*job)
    assert records_digest(out) == records_digest(pairs[1])


def test_a_sheets_split_in_a_bucket_feeds_a_job_while_it_grows(small, pairs, tmp_path):
    text, pipe = pairs[0].read_bytes(), tmp_path / "pipe"
    lines = text.splitlines(True)
    for mate in (0, 1):
        (tmp_path / f"R{mate + 1}").write_bytes(b"".join(lines[n] for n in range(8000) if n // 4 % 2 == mate))
    (tmp_path / "R3").write_bytes(fastq(1, 100))
    sheet = "sample,fastq_1,fastq_2\nA b,R1,R2\nC,{},\nA b,R3,\n"
    (tmp_path / "stream.csv").write_text(sheet.format(pairs[0]))
    (tmp_path / "split.csv").write_text(sheet.format(pipe))
    job = ["align", "-r", small / "ref.fa", "--unsorted", "-o"]
    mpiseq(*job, tmp_path / "streamed", "--samples", tmp_path / "stream.csv", *CUTS)

    os.mkfifo(pipe)
    with s3_server() as server, ThreadPoolExecutor() as pool:
        server.client.create_bucket(Bucket="lab")
        env, url, out = client_environment(server.url), "s3://lab/split", tmp_path / "out"
        with running("split", "--samples", tmp_path / "split.csv", *CUTS, "-o", url, env=env) as splitter:
            with pipe.open("wb") as writer:
                aligning = pool.submit(mpiseq, *job, out, "--chunks", url, "-n", 2, env=env)
                wait_for(lambda: aligning.done() or finished_tasks(out, chunks.STAGE), splitter)
                writer.write(text)
            aligning.result()
            assert splitter.wait() == 0
    for sample in ("A b", "C"):
        assert records_digest(out, sample) == records_digest(tmp_path / "streamed", sample)
