"""Inputs and results at URLs, against servers on loopback."""

import json
import random
import subprocess
import sys

import pytest

from mpiseq.errors import InputError, Stopped, UsageError
from mpiseq.formats import bgzf
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.sample_sheet import read_sample_sheet
from mpiseq.formats.sheet.samples import Lane, ReadGroup
from mpiseq.storage import remote
from mpiseq.storage.urls import Url, parse_location, redact
from tests.helpers.jobs import environment, error_of, finished_tasks, mpiseq, reads_of, result, run_json
from tests.helpers.servers import client_environment, google_server, s3_server, web_server

CONTENT = random.Random(1).randbytes(700_000)
MATES = ("reads_1.fq.gz", "reads_2.fq.gz")


@pytest.fixture(scope="module", autouse=True)
def s3():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in client_environment("http://127.0.0.1").items():
            patch.setenv(name, value)
        patch.delenv("AWS_PROFILE", raising=False)
        patch.setenv("MPISEQ_URL_RETRIES", "2")
        with s3_server() as server:
            for name, value in client_environment(server.url).items():
                patch.setenv(name, value)
            server.client.create_bucket(Bucket="lab")
            yield server


@pytest.fixture
def web():
    with web_server() as server:
        yield server


def read(url):
    with remote.open_input(Url(url)) as file:
        return file.read()


def stored(s3, prefix):
    keys = [
        item["Key"] for item in s3.client.list_objects_v2(Bucket="lab", Prefix=prefix).get("Contents", [])
    ]
    return {
        key.removeprefix(prefix): s3.client.get_object(Bucket="lab", Key=key)["Body"].read() for key in keys
    }


def outputs(out):
    return {
        name: (out / name).read_bytes()
        for name in [*run_json(out)["samples"]["S"]["outputs"], "report.html", "run.json"]
    }


def uploads(s3):
    names = [path.rpartition("/")[2] for method, path, _ in s3.requests if method == "PUT"]
    return [name for name in names if not name.startswith(".mpiseq-probe")]


def test_s3_to_s3_equals_the_local_run_despite_dropped_connections(s3, simulated, finished_run, tmp_path):
    for name in (*MATES, "ref.fa"):
        s3.client.put_object(Bucket="lab", Key=f"in/{name}", Body=(simulated / name).read_bytes())
    s3.drops += [("GET", f"/lab/in/{MATES[0]}"), ("GET", "/lab/in/ref.fa"), ("PUT", "/lab/a/S.bam")]
    out = tmp_path / "out"
    inputs = ["-r", "s3://lab/in/ref.fa", "-1", f"s3://lab/in/{MATES[0]}", "-2", f"s3://lab/in/{MATES[1]}"]
    command = ["run", *inputs, "--sample", "S", "-o", out, "--results"]
    mpiseq(*command, "s3://lab/a", "-n", 2)
    assert not s3.drops
    assert result(out) == result(finished_run(simulated))
    assert stored(s3, "a/") == outputs(out)
    assert uploads(s3).count("S.bam") == 2
    assert uploads(s3)[-1] == "run.json"
    assert not list(out.rglob("*.fq.gz"))

    s3.client.delete_object(Bucket="lab", Key="a/S.vcf.gz")
    s3.requests.clear()
    mpiseq(*command, "s3://lab/a/")
    assert uploads(s3) == ["S.vcf.gz", "run.json"]
    assert not [path for method, path, _ in s3.requests if method == "GET"]
    assert stored(s3, "a/") == outputs(out)

    mpiseq(*command, tmp_path / "elsewhere")
    assert {path.name: path.read_bytes() for path in (tmp_path / "elsewhere").iterdir()} == outputs(out)


def test_an_outage_leaves_a_resumable_job_and_no_secret(web, simulated, finished_run, tmp_path):
    web.files = {f"/{name}": (simulated / name).read_bytes() for name in (*MATES, "ref.fa")}
    whole = dict(web.files)
    web.drops.append(("GET", f"/{MATES[1]}"))
    web.files_after_drop = {f"/{MATES[1]}": 503}
    out = tmp_path / "out"

    def command(secret):
        r1, r2, fasta = (
            f"{web.url.replace('//', f'//me:{secret}@')}{path}?Signature={secret}" for path in whole
        )
        return ["run", f"--reference={fasta}", "-1", r1, "-2", r2, "--sample", "S", "-o", out, "--debug"]

    said = mpiseq(*command("hush1"), status=75).stderr
    assert f"cannot read {web.url}/{MATES[1]}: attempt 3 failed too (HTTP 503)" in said
    web.files = dict(whole)
    said += mpiseq(*command("hush2")).stderr
    assert result(out) == result(finished_run(simulated))
    assert web.requests.count(("GET", "/ref.fa", "bytes=0-")) == 1
    assert "hush" not in said
    assert not [path for path in out.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]

    # Another time in the gzip header keeps the size and the reads, and changes the ETag.
    web.requests.clear()
    first = whole[f"/{MATES[0]}"]
    web.files[f"/{MATES[0]}"] = first[:4] + b"time" + first[8:]
    mpiseq(*command("hush3"))
    assert ("GET", f"/{MATES[0]}", "bytes=0-") in web.requests


def test_alignments_and_targets_at_urls_equal_local_ones(web, simulated, finished_run, tmp_path):
    bam, bed = finished_run(simulated) / "S.bam", tmp_path / "t.bed"
    bed.write_text((simulated / "ref.fa").read_text().split()[0][1:] + "\t0\t5000\n")
    web.files = {"/S.bam": bam.read_bytes(), "/t.bed": bed.read_bytes()}
    command = ["run", "-r", simulated / "ref.fa", "-o"]
    mpiseq(*command, tmp_path / "a", "--bam", bam, "--targets", bed)
    mpiseq(*command, tmp_path / "b", "--bam", f"{web.url}/S.bam", "--targets", f"{web.url}/t.bed")
    assert result(tmp_path / "a") == result(tmp_path / "b")


def test_a_sheet_at_a_url_with_a_missing_file_leaves_no_mark_of_completion(s3, web, simulated, tmp_path):
    web.files = {f"/in/{path.name}": path.read_bytes() for path in simulated.iterdir() if path.is_file()}
    web.files["/in/sheet.csv"] = f"sample,fastq_1,fastq_2\nS,{','.join(MATES)}\nT,absent.fq,\n".encode()
    (known,) = (path for path in web.files if path.endswith((".vcf", ".vcf.gz")) and "truth" in path)
    s3.client.put_object(Bucket="lab", Key="b/run.json", Body=b"{}")
    fasta, index, out = f"{web.url}/in/ref.fa", ["--index-dir", tmp_path / "index"], tmp_path / "out"
    mpiseq("index", fasta, *index)
    inputs = ["-r", fasta, *index, "--samples", f"{web.url}/in/sheet.csv", "--known-sites", web.url + known]
    error = error_of("run", *inputs, "-o", out, "--results", "s3://lab/b")
    assert f"T: cannot read {web.url}/in/absent.fq" in error
    assert web.requests.count(("GET", "/in/ref.fa", "bytes=0-")) == 1
    assert {*stored(s3, "b/"), "run.json"} == set(outputs(out)) > set(stored(s3, "b/")) > {"S.recal.txt"}


def test_results_that_cannot_be_written_are_refused_before_the_work(simulated, tmp_path):
    error = error_of("run", *reads_of(simulated), "-o", tmp_path, "--results", "s3://absent/a")
    assert "cannot write s3://absent/a/" in error
    assert "does not exist" in error
    assert not finished_tasks(tmp_path, "align")


def test_local_runs_need_no_extra_and_urls_ask_for_it(simulated, web, tmp_path):
    absent = ["fsspec", "s3fs", "gcsfs", "requests", "botocore", "aiohttp"]
    script = f"import sys; sys.modules.update(dict.fromkeys({json.dumps(absent)})); import mpiseq.__main__"

    def run(*arguments):
        command = [sys.executable, "-c", f"{script}; mpiseq.cli.main()", *map(str, arguments)]
        return subprocess.run(command, env=environment(), capture_output=True, text=True)

    assert run("run", *reads_of(simulated), "-o", tmp_path / "a").returncode == 0
    done = run("index", "s3://lab/ref.fa", "--index-dir", tmp_path)
    assert done.returncode == 1
    assert "pip install 'mpiseq[remote]'" in done.stderr


@pytest.mark.parametrize("knows_ranges", [True, False])
def test_a_download_resumes_at_the_byte_reached(web, knows_ranges):
    web.files, web.knows_ranges, web.drops = {"/a": CONTENT}, knows_ranges, [("GET", "/a")]
    assert read(f"{web.url}/a") == CONTENT
    assert 0 < int(web.requests[-1][2].removeprefix("bytes=").rstrip("-")) <= len(CONTENT) // 2


def test_a_server_that_never_sends_it_all_stops_the_job(web):
    web.files, web.knows_ranges, web.drops = {"/a": CONTENT}, False, [("GET", "/a")] * 9
    with pytest.raises(Stopped, match="attempt 3 failed too"):
        read(f"{web.url}/a")


def test_a_file_that_changes_meanwhile_is_refused_and_not_kept(web, tmp_path):
    web.files, web.files_after_drop, web.drops = {"/a": CONTENT}, {"/a": CONTENT[::-1]}, [("GET", "/a")]
    with pytest.raises(InputError, match="changed while it was being read"):
        remote.fetch(Url(f"{web.url}/a"), tmp_path)
    assert not list(tmp_path.rglob("a"))


def test_an_s3_object_that_was_replaced_is_refused():
    url = Url("s3://lab/odd name+#1")
    status = remote.write_file(url, CONTENT)
    assert read(str(url)) == CONTENT
    remote.write_file(url, CONTENT[::-1])
    with remote.Download(url, status) as file, pytest.raises(InputError, match="changed while"):
        file.read()


def test_a_google_object_is_read_in_one_generation(monkeypatch):
    import fsspec.config

    monkeypatch.setitem(fsspec.config.conf, "gcs", {"token": "anon"})  # Its variables are read on import.
    url = Url("gs://lab/in/a")
    with google_server() as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        server.files, server.drops = {"in/a": ("1", CONTENT)}, [("GET", "in/a")]
        status = remote.stat(url)
        assert read(str(url)) == CONTENT
        assert not server.drops
        server.files = {"in/a": ("2", CONTENT[::-1])}
        with remote.Download(url, status) as file, pytest.raises(InputError, match="changed while"):
            file.read()
        with pytest.raises(InputError, match="does not exist"):
            read("gs://lab/absent")


def test_a_large_upload_survives_a_dropped_part(s3, tmp_path):
    (tmp_path / "large").write_bytes(CONTENT * 50)
    s3.drops.append(("PUT", "/lab/large/a"))
    status = remote.write_file(Url("s3://lab/large/a"), tmp_path / "large")
    assert not s3.drops
    assert status.version.endswith('-3"')
    assert stored(s3, "large/") == {"a": CONTENT * 50}


def test_missing_and_refused_files_are_bad_input(web):
    web.files = {"/private": 403}
    for url, cause in [
        ("s3://lab/absent", "does not exist"),
        (f"{web.url}/absent", "does not exist"),
        (f"{web.url}/private", "access was refused"),
    ]:
        with pytest.raises(InputError, match=f"cannot read {url}: .*{cause}"):
            read(url)
    assert len(web.requests) == 2


def test_refused_s3_credentials_are_bad_input(monkeypatch):
    from moto import settings

    monkeypatch.setattr(settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(InputError, match="access was refused"):
        read("s3://lab/a")


def test_fetching_keeps_one_copy_of_each_version_with_its_companion(web, tmp_path):
    def fetch():
        return remote.fetch(Url(f"{web.url}/my%20ref.fa"), tmp_path, [".alt"])

    web.files = {"/my ref.fa": b"one", "/my ref.fa.alt": b"alt"}
    first = fetch()
    assert first.with_name("my ref.fa.alt").read_bytes() == b"alt"
    assert fetch() == first
    assert web.requests.count(("GET", "/my ref.fa", "bytes=0-")) == 1
    web.files = {"/my ref.fa": b"two"}
    assert fetch().read_bytes() == b"two"
    assert not fetch().with_name("my ref.fa.alt").exists()


def test_bgzf_that_was_cut_between_blocks_is_refused(web):
    blocks = bgzf.compress(b"@a\nACGT\n+\nIIII\n")
    web.files = {"/whole": blocks + bgzf.EOF, "/cut": blocks}

    def chunks(name):
        return list(stream_chunks(Lane(ReadGroup.for_sample("S"), (Url(f"{web.url}/{name}"),)), 100))

    assert [chunk.templates for chunk, _ in chunks("whole")] == [1]
    with pytest.raises(InputError, match="end-of-file block"):
        chunks("cut")


def test_sheets_hold_urls_and_paths_relative_to_their_own(tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("sample,fastq_1,fastq_2\nS,../x/a 1.fq,gs://b/a2.fq\n")
    (sample,) = read_sample_sheet(sheet, Url("s3://lab/sheets/sheet.csv"))
    assert sample.lanes[0].files == (Url("s3://lab/x/a 1.fq"), Url("gs://b/a2.fq"))
    sheet.write_text("sample,fastq_1,fastq_2\nS" + ",https://127.0.0.1/a.fq?sig=hush" * 2 + "\n")
    with pytest.raises(InputError, match=r"https://127\.0\.0\.1/a\.fq is already the fastq_1"):
        read_sample_sheet(sheet)


def test_urls_show_no_secret():
    generator = random.Random(2)
    for _ in range(200):
        secret = "hush" + "".join(generator.choices("az09%:@=&+/?#", k=6)) + "hush"
        for text in (f"https://me:{secret}@127.0.0.1/a.fq", f"https://127.0.0.1/a.fq?sig={secret}"):
            try:
                shown = repr(parse_location(text)) + redact(f"--bam={text}")
            except UsageError as error:
                shown = str(error)
            assert "hush" not in shown
