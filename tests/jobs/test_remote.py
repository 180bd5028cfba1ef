"""Jobs with inputs and results at URLs, against servers on loopback."""

import json
import subprocess
import sys

from tests.helpers import servers as fixtures
from tests.helpers.jobs import environment, error_of, finished_tasks, mpiseq, reads_of, result, run_json
from tests.helpers.servers import stored

s3, web = fixtures.s3, fixtures.web

MATES = ("reads_1.fq.gz", "reads_2.fq.gz")


def outputs(out):
    return {
        name: (out / name).read_bytes()
        for name in [
            *run_json(out)["samples"]["S"]["outputs"],
            *(path.name for path in out.glob("qc.*")),
            "report.html",
            "run.json",
        ]
    }


def uploads(s3):
    names = [path.rpartition("/")[2] for method, path, _ in s3.requests if method == "PUT"]
    return [name for name in names if not name.startswith(".mpiseq-probe")]


def test_s3_to_s3_equals_the_local_run_despite_dropped_connections(s3, small, finished_run, tmp_path):
    for name in (*MATES, "ref.fa"):
        s3.client.put_object(Bucket="lab", Key=f"in/{name}", Body=(small / name).read_bytes())
    s3.drops += [("GET", f"/lab/in/{MATES[0]}"), ("GET", "/lab/in/ref.fa"), ("PUT", "/lab/a/S.bam")]
    out = tmp_path / "out"
    inputs = ["-r", "s3://lab/in/ref.fa", "-1", f"s3://lab/in/{MATES[0]}", "-2", f"s3://lab/in/{MATES[1]}"]
    command = ["run", *inputs, "--sample", "S", "-o", out, "--results"]
    mpiseq(*command, "s3://lab/a", "-n", 2)
    assert not s3.drops
    assert result(out) == result(finished_run(small))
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


def test_an_outage_leaves_a_resumable_job_and_no_secret(web, small, finished_run, tmp_path):
    web.files = {f"/{name}": (small / name).read_bytes() for name in (*MATES, "ref.fa")}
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
    assert result(out) == result(finished_run(small))
    assert web.requests.count(("GET", "/ref.fa", "bytes=0-")) == 1
    assert "hush" not in said
    assert not [path for path in out.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]

    # Another time in the gzip header keeps the size and the reads, and changes the ETag.
    web.requests.clear()
    first = whole[f"/{MATES[0]}"]
    web.files[f"/{MATES[0]}"] = first[:4] + b"time" + first[8:]
    mpiseq(*command("hush3"))
    assert ("GET", f"/{MATES[0]}", "bytes=0-") in web.requests


def test_alignments_and_targets_at_urls_equal_local_ones(web, small, finished_run, tmp_path):
    bam, bed = finished_run(small) / "S.bam", tmp_path / "t.bed"
    bed.write_text((small / "ref.fa").read_text().split()[0][1:] + "\t0\t5000\n")
    web.files = {"/S.bam": bam.read_bytes(), "/t.bed": bed.read_bytes()}
    command = ["run", "-r", small / "ref.fa", "-o"]
    mpiseq(*command, tmp_path / "a", "--bam", bam, "--targets", bed)
    mpiseq(*command, tmp_path / "b", "--bam", f"{web.url}/S.bam", "--targets", f"{web.url}/t.bed")
    assert result(tmp_path / "a") == result(tmp_path / "b")


def test_a_sheet_at_a_url_with_a_missing_file_leaves_no_mark_of_completion(s3, web, small, tmp_path):
    web.files = {f"/in/{path.name}": path.read_bytes() for path in small.iterdir() if path.is_file()}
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


def test_results_that_cannot_be_written_are_refused_before_the_work(small, tmp_path):
    error = error_of("run", *reads_of(small), "-o", tmp_path, "--results", "s3://absent/a")
    assert "cannot write s3://absent/a/" in error
    assert "does not exist" in error
    assert not finished_tasks(tmp_path, "align")


def test_local_runs_need_no_extra_and_urls_ask_for_it(small, web, tmp_path):
    absent = ["fsspec", "s3fs", "gcsfs", "requests", "botocore", "aiohttp"]
    script = f"import sys; sys.modules.update(dict.fromkeys({json.dumps(absent)})); import mpiseq.__main__"

    def run(*arguments):
        command = [sys.executable, "-c", f"{script}; mpiseq.cli.main()", *map(str, arguments)]
        return subprocess.run(command, env=environment(), capture_output=True, text=True)

    assert run("run", *reads_of(small), "-o", tmp_path / "a").returncode == 0
    done = run("index", "s3://lab/ref.fa", "--index-dir", tmp_path)
    assert done.returncode == 1
    assert "pip install '.[remote]'" in done.stderr
