"""Samples from a sequencer's folders, and from its fastq_list.csv."""

import gzip
import io
import os
import random
import shutil
from pathlib import Path

import pytest

from mpiseq.cli import parse_arguments
from mpiseq.engine.monitoring.progress import Progress
from mpiseq.errors import InputError, UsageError
from mpiseq.formats.sheet.illumina import FileName
from mpiseq.pipelines.reads.sources import ReadOptions
from mpiseq.planning.workloads import WORKLOADS
from tests.helpers import servers

HEADER = "RGID,RGSM,RGLB,Lane,Read1File,Read2File"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(stem, flow_cell="FCA", run=7, reads=3, part="001", **lengths):
    """The files of one lane. Reads of other stems have other names."""
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    tile = sum(f"{stem.rpartition('/')[2]}{part}".encode())
    for read, length in (lengths or {"R1": 50, "R2": 50}).items():
        names = (f"M1:{run}:{flow_cell}:1:{tile}:{x}:9 1:N:0:ACGT" if flow_cell else x for x in range(reads))
        with gzip.open(f"{stem}_{read}_{part}.fastq.gz", "wt") as file:
            file.writelines(f"@{name}\n{'A' * length}\n+\n{'F' * length}\n" for name in names)


def find(words):
    """The lanes by their IDs, and what was said."""
    said = io.StringIO()
    reads = parse_arguments(f"align -r ref.fa -o out {words}".split()).chosen[ReadOptions]
    samples = reads.fastq_samples(Path("scratch"), Progress(said))
    return {lane.read_group.id: lane for sample in samples for lane in sample.lanes}, said.getvalue()


def names(lane):
    return [file.name for file in lane.files]


def test_names_give_back_what_they_were_made_of():
    rng = random.Random(1)
    for _ in range(500):
        sample = "_".join(
            rng.choices(["a", "S1", "L001", "R1", "001", "x-1.2", "ACGTAC", "é"], k=rng.randint(1, 4))
        )
        entry, lane, part = f"S{rng.randint(1, 400)}", rng.randint(0, 8), rng.randint(1, 20)
        read, suffix = rng.choice(["R1", "R2", "R3", "I1"]), rng.choice(["fastq.gz", "fq", "fastq.ora"])
        text = f"{sample}_{entry}{f'_L{lane:03}' * bool(lane)}_{read}_{part:03}.{suffix}"
        assert FileName.parse(text) == (sample, entry, lane, part, read)
    assert FileName.parse("NA1_ATCACG_L002_R1_003.fastq.gz") == ("NA1", "ATCACG", 2, 3, "R1")
    assert FileName.parse("lane1_Undetermined_L001_R1_001.fastq.gz").is_undetermined


def test_a_run_folder_gives_its_samples_and_names_the_rest():
    write("run/Project/id1/a_b_S1_L001", R1=50, R2=50, I1=8, I2=8)
    write("run/Project/id1/a_b_S1_L001", part="002")
    write("run/Project/id1/a_b_S1_L002", reads=0)
    write("run/c_S2", R1=50, R2=9, R3=50)
    write("run/blank_S3_L001", reads=0, R1=50, R2=9, R3=50)
    write("run/Undetermined_S0_L001")
    write("run/.snapshot/c_S2")
    for name in ("._c_S2_R1_001.fastq.gz", "c_S2_R1_001.fastq.gz.md5", "c_S2_R1_001.fastq.ora", "odd.fq.gz"):
        Path("run", name).write_text("?")
    Path("run/loop").symlink_to(".")
    Path("run/unmounted").symlink_to("nowhere")
    lanes, said = find("--fastq-dir run")
    assert list(lanes) == ["a_b.FCA.1", "a_b.FCA.1.002", "c.FCA"]
    assert lanes["a_b.FCA.1.002"].read_group.header_line.split("\t")[2:] == [
        *("SM:a_b", "LB:a_b", "PL:ILLUMINA", "PU:FCA.1.a_b")
    ]
    assert names(lanes["c.FCA"]) == ["c_S2_R1_001.fastq.gz", "c_S2_R3_001.fastq.gz"]
    assert "a_b: pairs from lane 1 of FCA, in 4 files" in said and "c: pairs from all lanes of FCA" in said
    left_out = (
        "odd.fq.gz",
        "unmounted",
        "_I1_",
        "Undetermined",
        ".ora",
        "._c",
        "c_S2_R2",
        "a_b_S1_L002",
        "sample blank",
    )
    assert [name for name in left_out if name not in said] == [] and "md5" not in said


def test_read_groups_stay_when_lanes_are_added_and_follow_no_order_of_folders():
    write("z/s_S1_L002")
    before, _ = find("--fastq-dir z")
    write("z/s_S1_L001")
    write("a/s_S9_L002", "FC0", run=8, R1=50)
    Path("links").mkdir()
    for file in Path("z").iterdir():
        Path("links", file.name).symlink_to(file.absolute())
    after, _ = find("--fastq-dir z --fastq-dir a")
    assert list(after) == ["s.FCA.1", "s.FCA.2", "s.FC0.2"] and before.items() <= after.items()
    assert list(find("--fastq-dir a --fastq-dir z --fastq-dir z")[0].items()) == list(after.items())
    assert list(find("--fastq-dir .")[0]) == list(after)


def test_two_barcodes_of_a_sample_in_a_lane_and_reads_of_other_names():
    write("run/s_S1_L001"), write("run/s_S2_L001")
    write("run/t_S3_L001", ""), write("run/t_S3_L002", "")
    assert list(find("--fastq-dir run")[0]) == ["s.FCA.1.S1", "s.FCA.1.S2", "t.1", "t.2"]


def test_samples_can_be_picked_though_another_is_broken():
    write("run/a_S1_L001"), write("run/b_S2_L001", R2=50), write("run/c_S3_L001")
    lanes, said = find("--fastq-dir run --sample c --sample a")
    assert list(lanes) == ["a.FCA.1", "c.FCA.1"] and "Left out by --sample: b." in said
    with pytest.raises(InputError, match="one of: a, b, c"):
        find("--fastq-dir run --sample d")


def test_what_is_only_suspect_gets_a_warning():
    write("run/s_S1_L001", part="002", R1=50, R2=8)
    _, said = find("--fastq-dir run")
    assert "the part before" in said and "as short as UMIs" in said


def converted_again():
    shutil.copytree("run", "again")
    for file in Path("again").iterdir():
        file.rename(Path("run", file.name.replace("S1", "S5")))


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda: write("run/s_S1_L002", R2=50), "has no R1 beside it"),
        (lambda: write("run/t_S2_L002", R1=50), "t_S2_L002_R1_001.fastq.gz has no second mates"),
        (lambda: write("run/s_S1_L002", R1=50, R3=50), "has no R2 beside it"),
        (lambda: write("run/s_S1_L001", R3=50), "which two"),
        (lambda: write("run/s_S1_L001", reads=0, R2=50), "R2_001.fastq.gz holds no reads, but its mate"),
        (lambda: write("run/s_S1_L001", reads=0), "there are no reads"),
        (lambda: write("run/copy/s_S1_L001"), "the same lane of s"),
        (lambda: write("run/s_S1"), "the same lane of s"),
        (converted_again, "the same lane of s"),
        (lambda: write("run/S_S2_L001"), "would clash"),
        (lambda: Path("run/s_S1_L001_R1_001.fastq").touch(), "the same reads"),
        (lambda: Path("run/t_S2_L001_R1_001.fastq.ora").touch(), "orad"),
        (lambda: Path("run/t_S2_L001_R1_001.fastq.gz").symlink_to("gone"), "No such file"),
        (lambda: Path("run/t_S2_R1_001.fastq.gz").symlink_to("s_S1_L001_R1_001.fastq.gz"), "two names"),
        (lambda: os.mkfifo("run/t_S2_L001_R1_001.fastq"), "not a regular file"),
        (lambda: os.truncate("run/s_S1_L001_R1_001.fastq.gz", 30), "cut short"),
        (lambda: shutil.rmtree("run"), "cannot read"),
        (lambda: shutil.rmtree("run") or Path("run").mkdir(), "holds no sample's"),
    ],
)
def test_a_spoilt_folder_is_refused(spoil, expected):
    write("run/s_S1_L001")
    spoil()
    with pytest.raises(InputError, match=expected):
        find("--fastq-dir run")


@pytest.mark.parametrize("words", ["-2 a.fq", "--read-group ID:a", "--samples a.csv", "--fastq-dir s3://a/b"])
def test_wrong_calls(words):
    with pytest.raises(UsageError, match="--fastq-dir"):
        find(f"--fastq-dir run {words}")


def write_list(folder, *rows):
    lines = [
        f"AC.GT.1,{sample},{library},1,{folder}{stem}_R1_001.fastq.gz,{folder}{stem}_R2_001.fastq.gz"
        for sample, library, stem in rows
    ]
    Path("run/Reports").mkdir(exist_ok=True)
    Path("run/Reports/fastq_list.csv").write_text("\n".join([HEADER, *lines]))


@pytest.mark.parametrize("folder", ["/staging/out/", "./", "../", "D:\\Runs\\out\\", ""])
def test_a_fastq_list_gives_what_its_folder_does_wherever_it_was_written(folder):
    stems = ["P/a_S1_L002", "P/a_S1_L001", "P/a_S1_L001", "b_S2"]
    for stem in stems:
        write(f"run/{stem}")
    write_list(folder, *((stem.removeprefix("P/")[0], "UnknownLibrary", stem) for stem in stems))

    def found(words):
        return [
            (lane.read_group, [file.resolve() for file in lane.files]) for lane in find(words)[0].values()
        ]

    assert found("--samples run/Reports/fastq_list.csv") == found("--fastq-dir run")


def test_a_fastq_list_may_rename_samples_name_libraries_and_lie_at_a_url():
    write("run/x")
    write_list("/staging/", ("patient", "lib2", "x"))
    with servers.web_server() as server:
        server.files |= {f"/{path}": path.read_bytes() for path in Path("run").rglob("*.*")}
        lanes, said = find(f"--samples http://127.0.0.1:{server.server_port}/run/Reports/fastq_list.csv")
    assert lanes["patient.FCA.1"].read_group.library == "lib2" and "2 files near the list" in said


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (("a", "", "gone"), "line 3: cannot find"),
        (("b", "", "a_S1_L001"), "line 2 both lead to"),
        (("a", "", "other-run/a_S1_L001"), "line 2 both lead to"),
    ],
)
def test_a_wrong_fastq_list_is_refused(second, expected):
    write("run/a_S1_L001")
    write_list("/staging/", ("a", "", "a_S1_L001"), second)
    with pytest.raises(InputError, match=expected):
        find("--samples run/Reports/fastq_list.csv")


@pytest.mark.parametrize("name", ["s_R1_S1_L001_R{}_001.fastq.gz", "SRR1_{}.fq", "s.R{}.fq.gz"])
def test_first_mates_alone_get_a_warning(name):
    first, second = name.format(1), name.format(2)
    assert find(f"-1 {first}")[1] == ""
    Path(second).touch()
    assert f"{second} lies beside it" in find(f"-1 {first}")[1]
    assert find(f"-1 {first} -2 {second}")[1] == find(f"-1 {first} --interleaved")[1] == ""


def test_a_dry_run_and_slurms_sizing_see_the_lanes(capsys):
    write("run/a_S1_L001"), write("run/a_S1_L002"), write("run/b_S2_L001")
    Path("ref.fa").write_text(">a\nACGT\n")
    arguments = parse_arguments(["run", "-r", "ref.fa", "--fastq-dir", "run", "-o", "out", "--dry-run"])
    arguments.main(arguments)
    printed = capsys.readouterr()
    assert "a: 2 lanes" in printed.out and "a: pairs from lanes 1, 2 of FCA" in printed.err
    assert len(WORKLOADS["run"](arguments).samples) == 2 and "Found 2 samples" in capsys.readouterr().err
