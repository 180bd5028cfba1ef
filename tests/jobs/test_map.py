"""`mpiseq map`, on real ranks."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import tarfile

import pytest

from mpiseq.engine.checkpoint import FILE_NAME
from tests.helpers import jobs, servers
from tests.helpers.jobs import error_of, mpiseq, run_json
from tests.helpers.support import require

OFFLINE = {"BLAST_USAGE_REPORT": "false", "NCBI_CONFIG__BLAST__DATA_LOADERS": "blastdb"}
ODD_NAMES = ["a b.fa", "-n", "$(touch x);'\"*", "{output}", "new\nline", "back\\1", "é", os.fsdecode(b"\xff")]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def inputs(tmp_path):
    return folder_of(tmp_path / "in", {name: name * 3 for name in "abcd"})


def folder_of(folder, texts):
    folder.mkdir()
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def upper(tmp_path):
    """A command that notes each call, and fails half way on a file that says so."""
    code = f'basename "$1" >>{tmp_path}/calls; tr a-z A-Z <"$1"; if grep -q bad "$1"; then echo no good >&2; exit 3; fi'
    return f"{script(tmp_path / 'upper', code)} {{input}}"


def take_calls(tmp_path):
    path = tmp_path / "calls"
    calls = sorted(path.read_text().split()) if path.exists() else []
    path.unlink(missing_ok=True)
    return calls


def outputs(out):
    own = (FILE_NAME, "run.json", "report.html", "logs", "inputs")
    return {path.name: path.read_text() for path in out.iterdir() if path.name not in own}


def test_blastp_over_a_folder_with_a_staged_archive_and_one_failing_file(data, tmp_path, out):
    """As in Hadoop-BLAST, the archive holds the program too."""
    blastp, environment = require("blastp"), {**os.environ, **OFFLINE}
    proteins, queries = (
        [
            b">" + record + b"\n"
            for record in gzip.decompress((data / "blast" / name).read_bytes())[1:].split(b"\n>")
        ]
        for name in ("protein_db.fa.gz", "protein_queries.fa.gz")
    )
    packed = tmp_path / "packed"
    (packed / "db").mkdir(parents=True)
    build = [require("makeblastdb"), "-dbtype", "prot", "-title", "nr", "-out", packed / "db" / "nr"]
    subprocess.run(build, input=b"".join(proteins[:2000]), check=True, capture_output=True, env=environment)
    script(packed / "blastp", f'dirname "$0" >>{tmp_path}/calls; exec {blastp} "$@"')
    with tarfile.open(tmp_path / "blast.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(packed, ".")

    folder, expected = folder_of(tmp_path / "queries", {}), {}
    for number in range(6):
        path = folder / f"part {number}.fa"
        path.write_bytes(b"".join(queries[3 * number : 3 * number + 3]))
        serial = [blastp, "-query", path, "-db", packed / "db" / "nr", "-outfmt", "6"]
        expected[f"{path.name}.out"] = subprocess.check_output(serial, text=True, env=environment)
    assert all(expected.values())
    shutil.rmtree(packed)
    sound = (folder / "part 2.fa").read_bytes()
    (folder / "part 2.fa").write_bytes(b"%PDF-1.7 {}[]()<>%%\n")

    command = "{shared}/blastp -query {input} -db {shared}/db/nr -outfmt 6 -out {output}"
    words = ["map", "-n", 3, "--command", command, "--shared", tmp_path / "blast.tar.gz", "-o", out, folder]
    words += ["--scratch", tmp_path / "scratch", "--retries", 1]
    error = error_of(*words, env=OFFLINE)
    assert error.startswith("1 of 6 files failed") and "part 2.fa" in error and "BLAST query error" in error
    assert outputs(out) == {name: text for name, text in expected.items() if name != "part 2.fa.out"}
    places = take_calls(tmp_path)
    assert len(places) == 7 and len(set(places)) == 1 and places[0].startswith(str(tmp_path / "scratch"))

    (folder / "part 2.fa").write_bytes(sound)
    mpiseq(*words, env=OFFLINE)
    assert outputs(out) == expected and len(take_calls(tmp_path)) == 1
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(
    "command",
    ["cat", "cp {input} {output}", "dd if={input}", "tee {output}", """sh -c 'cat "$1" | cat' sh {input}"""],
)
def test_names_stay_text(tmp_path, command):
    texts = {name: ascii(name) for name in ODD_NAMES}
    folder_of(tmp_path / "in $x", {**texts, ".hidden": ""})
    mpiseq("map", "--command", command, "--suffix", ".txt", "-o", "o 'ut", "in $x", cwd=tmp_path)
    assert outputs(tmp_path / "o 'ut") == {f"{name}.txt": text for name, text in texts.items()}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in $x", "o 'ut"]


def test_a_rerun_does_only_what_is_left(tmp_path, inputs, upper, out):
    (inputs / "b").write_text("bad")
    (inputs / "e").symlink_to("nowhere")
    words = ["map", "--command", upper, "-o", out, inputs]
    error = error_of(*words, "-n", 2)
    assert (
        "2 of 5 files" in error and "exited with status 3" in error and f"cannot read {inputs / 'e'}" in error
    )
    assert outputs(out) == {"a.out": "AAA", "c.out": "CCC", "d.out": "DDD"}
    assert take_calls(tmp_path) == list("abbbbcd")
    assert [file["state"] for file in run_json(out)["samples"].values()].count("failed") == 2
    assert "b: no good\n" in "".join(path.read_text() for path in out.glob("logs/rank-*.log"))
    status = json.loads(mpiseq("status", out, "--json", status=1).stdout)
    assert [(stage["name"], stage["tasks"]) for stage in status["stages"]] == [("map", 3)]

    (inputs / "e").unlink()
    for name in "bcf":
        (inputs / name).write_text("new")
    (out / "d.out").unlink()
    assert "5 of 5 files" in mpiseq(*words).stderr
    assert take_calls(tmp_path) == list("bcdf")
    assert outputs(out) == {"a.out": "AAA", "b.out": "NEW", "c.out": "NEW", "d.out": "DDD", "f.out": "NEW"}

    report = run_json(out)
    words[-1] = inputs.rename(tmp_path / "moved")
    mpiseq(*words)
    assert "Nothing to do" in mpiseq(*words).stderr
    assert not take_calls(tmp_path) and report["state"] == run_json(out)["state"] == "complete"

    (words[-1] / "a").write_text("bad")
    assert "would replace it" in error_of(*words, status=2)
    (words[-1] / "a").unlink()
    earlier = set(outputs(out))
    for suffix in (".2", ".3"):
        said = mpiseq(*words, "--restart", "--suffix", suffix).stderr
    assert (
        "of 4 files: b.2, c.2, d.2, f.2." in said and "left alone the outputs of other files: a.out" in said
    )
    assert set(outputs(out)) == earlier | {"b.3", "c.3", "d.3", "f.3"}


def test_an_output_never_outlives_its_input(inputs, upper, out):
    words = ["map", "--command", upper, "-o", out, inputs / "a", "--retries", 0]
    mpiseq(*words)
    (inputs / "a").write_text("now bad")
    assert "1 of 1 files failed" in error_of(*words)
    assert outputs(out) == {}


def test_finished_work_is_neither_mixed_nor_overwritten(tmp_path, inputs, upper, out):
    shared = folder_of(tmp_path / "db", {"x": "1"})
    words = ["map", "--command", upper + " {shared}", "--shared", shared, "-o", out, inputs]
    folder_of(out, {"a.out": "mine"})
    assert "checkpoint does not know it" in error_of(*words, status=2)
    assert outputs(out) == {"a.out": "mine"}
    (out / "a.out").unlink()
    mpiseq(*words)
    (out / "a.out").write_text("edited")
    assert "has changed since" in error_of(*words, status=2)
    (shared / "x").write_text("22")
    script(tmp_path / "upper", "true")
    error = error_of(*words, "--command", upper + " {shared}/db", status=2)
    assert "--command was" in error and "program's checksum was" in error and "of --shared was" in error


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["in", "other"], 2, "would both write a.out"),
        (["other/run", "--suffix", ".json"], 2, "mpiseq needs"),
        (["in", "--suffix", "x" * 250], 2, "too long"),
        (["in", "--suffix", "/x"], 2, "--suffix"),
        (["in", "-o", "in"], 2, "is OUT too"),
        (["in/a", "-o", "in", "--suffix", "", "--restart"], 2, "both an input and an output"),
        (["/dev/null"], 2, "pipe or a device"),
        (["empty"], 1, "holds no file"),
        (["in", "--shared", "other"], 2, "go together"),
        (["in", "--command", "cat {shared}", "--shared", "absent"], 1, "cannot read absent"),
        (["in", "--command", "no-such-program"], 1, "not on PATH"),
    ],
)
def test_a_wrong_call_runs_nothing(tmp_path, inputs, upper, words, status, cause):
    folder_of(tmp_path / "other", {"a": "", "run": ""})
    folder_of(tmp_path / "empty", {})
    assert cause in error_of("map", "--command", upper, "-o", "out", *words, status=status, cwd=tmp_path)
    assert not take_calls(tmp_path) and (inputs / "a").read_text() == "aaa"


def test_every_kind_of_failure_is_its_files_alone(tmp_path, out):
    codes = {
        "crash": 'touch "$1"; kill -SEGV $$',
        "extra": 'touch "$1" "$1.bai"',
        "folder": 'mkdir "$1"',
        "memory": "echo out of memory >&2; exit 1",
        "nothing": "true",
        "slow": "sleep 100",
        "sound": 'touch "$1"',
    }
    folder = folder_of(tmp_path / "in", codes)
    words = ["--command", "sh {input} {output}", "--retries", 0, "--task-timeout", 3, "-o", out, folder]
    error = error_of("map", *words)
    assert error.startswith("6 of 7 files") and "run.json names them all" in error
    assert outputs(out) == {"sound.out": ""}
    causes = ["SIGSEGV", "extra.out.bai", "folder.out/", "out of memory", "did not write", "--task-timeout"]
    for cause, file in zip(causes, run_json(out)["samples"].values(), strict=False):
        assert cause in file["error"]


@pytest.fixture
def gated(tmp_path, inputs, out):
    """A job in which the file `a` waits, half written, until the file `open` exists."""
    wait = f'while grep -q a "$1" && [ ! -e {tmp_path}/open ]; do sleep .1; done'
    code = f'basename "$1" >>{tmp_path}/calls; cat "$1"; {wait}'
    command = f"{script(tmp_path / 'gated', code)} {{input}}"
    return ["map", "-n", 2, "--threads", 1, "--command", command, "-o", out, inputs]


def test_a_killed_rank_costs_only_the_running_file(tmp_path, gated, out):
    with jobs.running(*gated) as job:
        jobs.wait_for(lambda: jobs.finished_tasks(out, "map") == 3, job)
        assert not (out / "a.out").exists()
        os.kill(jobs.ranks_of(job)[1], signal.SIGKILL)
        jobs.wait_for(lambda: jobs.log_of(out).count("map: started") == 2, job)
        (tmp_path / "open").touch()
        assert job.wait(jobs.TIMEOUT) == 0
    assert take_calls(tmp_path) == list("aabcd")
    assert outputs(out) == {f"{name}.out": name * 3 for name in "abcd"}


def test_delete_keeps_the_outputs_and_one_without_its_line_is_made_again(tmp_path, gated, out):
    with jobs.running(*gated) as job:
        jobs.wait_for(lambda: jobs.finished_tasks(out, "map") == 3, job)
        mpiseq("delete", out)
        assert job.wait(jobs.TIMEOUT) == 75
    assert sorted(outputs(out)) == ["b.out", "c.out", "d.out"] and take_calls(tmp_path)
    (out / FILE_NAME).write_bytes((out / FILE_NAME).read_bytes()[:-9])
    (tmp_path / "open").touch()
    mpiseq(*gated)
    assert take_calls(tmp_path) == ["a", "d"] and len(outputs(out)) == 4


@pytest.mark.parametrize("scratch", [(), ("--scratch", "scratch")])
def test_shared_holds_files_folders_and_archives(tmp_path, inputs, out, scratch):
    script(tmp_path / "tool", 'cd "$1" && cat tree/x y - && echo " $2"')
    folder_of(tmp_path / "tree", {"x": "X"})
    shutil.make_archive(tmp_path / "packed", "zip", folder_of(tmp_path / "loose", {"y": "Y"}))
    shared = [word for name in ("tool", "tree", "packed.zip") for word in ("--shared", name)]
    command = "{shared}/tool {shared} {threads}"
    mpiseq(
        "map",
        "-n",
        2,
        "--threads",
        3,
        "--command",
        command,
        *shared,
        *scratch,
        "-o",
        "out",
        "in",
        cwd=tmp_path,
    )
    assert outputs(out) == {f"{name}.out": f"XY{name * 3} 3\n" for name in "abcd"}


def test_urls_in_and_results_out(tmp_path, out):
    results = tmp_path / "results"
    with servers.web_server() as web:
        web.files |= {"/a b": b"A", "/head": b">"}
        words = ["map", "--command", "cat {shared}/head {input}", "--shared", f"{web.url}/head", "-o", out]
        words += ["--results", results, f"{web.url}/a%20b?token=secret", f"{web.url}/c"]
        environment = servers.client_environment(web.url)
        assert f"{web.url}/c" in error_of(*words, env=environment)
        assert sorted(path.name for path in results.iterdir()) == ["a b.out", "report.html"]
        web.files["/c"] = b"C"
        mpiseq(*words, env=environment)
    assert outputs(results) == {"a b.out": ">A", "c.out": ">C"} and run_json(results)["state"] == "complete"
    assert not [path for path in out.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]
