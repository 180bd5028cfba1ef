import gzip
import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpiseq.engine.monitoring.progress import Progress
from mpiseq.errors import InputError, UsageError
from mpiseq.formats.fastq.split import MANIFEST, ChunkFile, read_manifest
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.samples import Lane, ReadGroup, Sample
from mpiseq.pipelines.reads.stages import chunks
from mpiseq.pipelines.reads.stages.align_split import Split
from mpiseq.pipelines.splitting import SplitOptions, split_reads
from mpiseq.storage.urls import Url
from tests.helpers.jobs import error_of, finished_tasks, mpiseq, records_digest, result, running, wait_for
from tests.helpers.servers import client_environment, s3_server

CUTS = ("--chunk-bases", "100k")


def fastq(seed, count, name="r{}", qualities="5?FI"):
    rng = random.Random(seed)
    lengths = [rng.randrange(150) for _ in range(count)]
    return "".join(
        f"@{name.format(number)} note\n{''.join(rng.choices('ACGTn', k=length))}\n+\n"
        f"{''.join(rng.choices(qualities, k=length))}\n"
        for number, length in enumerate(lengths)
    ).encode()


def lane_of(folder, *contents):
    files = tuple(folder / f"R{mate}" for mate in range(1, len(contents) + 1))
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    return Lane(ReadGroup.for_sample("S"), files)


def split(lane, out, chunk_bases=5000, quality_offset=None, restart=False):
    options = SplitOptions(out, chunk_bases, quality_offset, 3, restart)
    split_reads([Sample("S", (lane,), "XY")], options, Progress(None))
    return read_manifest(out, 0)


def assert_same_as_stream(lane, out, quality_offset=None):
    manifest = split(lane, out, quality_offset=quality_offset)
    streamed = [chunk.parse(quality_offset) for chunk, _ in stream_chunks(lane, 5000)]
    assert (manifest.state, manifest.samples(out)[0].sex) == ("complete", "XY")
    assert (manifest.lanes[0].chunks, manifest.lanes[0].reads) == (len(streamed), sum(map(len, streamed)))
    assert len(streamed) > 3
    for ordinal, reads in enumerate(streamed):
        stored = ChunkFile(out, manifest.id, 0, ordinal).read(lane.paired)
        assert (stored.text.tobytes(), stored.layout.tolist()) == (
            reads.text.tobytes(),
            reads.layout.tolist(),
        )
    return streamed


@pytest.mark.parametrize("mates", [1, 2])
def test_chunks_are_those_of_the_stream_and_names_are_cleaned_once(tmp_path, mates):
    lane = lane_of(tmp_path, *(fastq(mate, 400, f"r{{}}/1/{mate + 1}", "Th") for mate in range(mates)))
    first = assert_same_as_stream(lane, tmp_path / "out", 64)[0]
    assert first.name(0) == "r0/1"
    assert gzip.decompress((tmp_path / "out/000-000000.fq.gz").read_bytes()) == first.text.tobytes()


def test_a_split_in_a_bucket(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name, value in client_environment("http://127.0.0.1").items():
        monkeypatch.setenv(name, value)
    with s3_server() as server:
        for name, value in client_environment(server.url).items():
            monkeypatch.setenv(name, value)
        import s3fs

        s3fs.S3FileSystem.clear_instance_cache()  # Each remembers its endpoint.
        try:
            server.client.create_bucket(Bucket="lab")
            assert_same_as_stream(lane_of(tmp_path, fastq(1, 400)), Url("s3://lab/split"))
        finally:
            s3fs.S3FileSystem.clear_instance_cache()


def test_a_finished_split_is_kept_unless_restarted(tmp_path):
    lane, out = lane_of(tmp_path, fastq(1, 400)), tmp_path / "out"
    first = split(lane, out)
    assert split(lane, out) == first
    with pytest.raises(UsageError, match="other files or options"):
        split(lane, out, 10**6)
    assert split(lane, out, 10**6, restart=True).id != first.id
    assert sorted(path.name for path in out.iterdir()) == ["000-000000.fq.gz", MANIFEST]


def test_a_failed_split_tells_jobs_why_and_can_be_repeated(tmp_path):
    first, out = fastq(1, 400), tmp_path / "out"
    with pytest.raises(InputError, match="record 301"):
        split(lane_of(tmp_path, first, fastq(2, 400).replace(b"@r300 ", b"@other ")), out)
    with pytest.raises(InputError, match=r"failed: .*R2, record 301"):
        Split(out, 0)
    assert_same_as_stream(lane_of(tmp_path, first, fastq(2, 400)), out)


def test_bad_chunks_and_manifests_are_named(tmp_path):
    lane, out = lane_of(tmp_path, fastq(1, 400)), tmp_path / "out"
    chunk = ChunkFile(out, split(lane, out).id, 0, 1)
    split(lane, tmp_path / "other")
    good = chunk.location.read_bytes()
    for content, cause in [
        (good[:-1], "damaged"),
        (good[:-6] + bytes([good[-6] ^ 1]) + good[-5:], "damaged"),
        (b"", "damaged"),
        ((out / "000-000002.fq.gz").read_bytes(), "not this split's"),
        ((tmp_path / "other" / chunk.location.name).read_bytes(), "not this split's"),
    ]:
        chunk.location.write_bytes(content)
        with pytest.raises(InputError, match=f"000-000001.fq.gz is .*{cause}"):
            chunk.read(False)
    for text, cause in [('{"format_version": 2}', "version 2"), ("[", "damaged")]:
        (out / MANIFEST).write_text(text)
        with pytest.raises(InputError, match=cause):
            Split(out, 0)
    with pytest.raises(InputError, match="holds no split"):
        Split(tmp_path, 0)


@pytest.fixture(scope="module")
def pairs(simulated, tmp_path_factory):
    """3,000 interleaved pairs, and the OUT of a run that streams them."""
    folder = tmp_path_factory.mktemp("pairs")
    mates = [gzip.decompress((simulated / f"reads_{n}.fq.gz").read_bytes()).splitlines(True) for n in (1, 2)]
    text = b"".join(b"".join(lines[start : start + 4]) for start in range(0, 12_000, 4) for lines in mates)
    (folder / "reads.fq").write_bytes(text)
    reads = ["-1", folder / "reads.fq", "--interleaved", "--sample", "S", *CUTS]
    mpiseq("run", "-r", simulated / "ref.fa", *reads, "-o", folder / "out")
    return folder / "reads.fq", folder / "out"


def test_a_run_that_starts_during_the_split_equals_the_streamed_run(simulated, pairs, tmp_path):
    text, pipe, folder, out = pairs[0].read_bytes(), tmp_path / "pipe", tmp_path / "split", tmp_path / "out"
    os.mkfifo(pipe)
    splitting = ["split", "-1", pipe, "--interleaved", *CUTS, "-o", folder]
    with running(*splitting) as splitter:
        with ThreadPoolExecutor() as pool, pipe.open("wb") as writer:
            arguments = ["-r", simulated / "ref.fa", "--chunks", folder, "--sample", "S", "-o", out]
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


def test_a_job_resumes_after_its_split_fell_silent_and_was_repeated(simulated, pairs, tmp_path):
    folder, out = tmp_path / "split", tmp_path / "out"
    splitting = ["split", "--interleaved", "--sample", "S", *CUTS, "-o", folder, "--restart", "-1"]
    job = ["align", "-r", simulated / "ref.fa", "--chunks", folder, "-o", out, "--threads", 1]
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


def test_a_sheets_split_in_a_bucket_feeds_a_job_while_it_grows(simulated, pairs, tmp_path):
    text, pipe = pairs[0].read_bytes(), tmp_path / "pipe"
    lines = text.splitlines(True)
    for mate in (0, 1):
        (tmp_path / f"R{mate + 1}").write_bytes(b"".join(lines[n] for n in range(8000) if n // 4 % 2 == mate))
    (tmp_path / "R3").write_bytes(fastq(1, 100))
    sheet = "sample,fastq_1,fastq_2\nA b,R1,R2\nC,{},\nA b,R3,\n"
    (tmp_path / "stream.csv").write_text(sheet.format(pairs[0]))
    (tmp_path / "split.csv").write_text(sheet.format(pipe))
    job = ["align", "-r", simulated / "ref.fa", "--unsorted", "-o"]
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
