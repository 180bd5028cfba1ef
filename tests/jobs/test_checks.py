"""Whether each sample can be trusted, from the sheet to the verdicts."""

import gzip
import shutil

import pytest

from benchmarks.contamination import REAL_PERCENTS, mixed, read_pairs, write_pairs
from tests.helpers import checking
from tests.helpers.checking import checks_in, faulty_options, flags_in, run_project, table
from tests.helpers.jobs import error_of, mpiseq, reads_of, run_json

projects = checking.projects

FAULTS = {
    ("mixture", "contamination"),
    ("mislabelled", "sex"),
    ("stranger", "lanes"),
    ("stranger", "contamination"),
    ("noisy", "lanes"),
    ("one", "identity"),
    ("other", "identity"),
    ("alien", "mapping"),
    ("alien", "coverage"),
    ("dirty", "control"),
}


def test_a_clean_family_passes_every_check(projects):
    checks = checks_in(projects / "clean")
    assert {check["verdict"] for own in checks.values() for check in own.values()} == {"pass"}
    assert [checks[name]["sex"]["value"] for name in ("father", "mother")] == ["XY", "XX"]
    assert list(checks["water"]) == ["control"] and len(checks["child"]) == 8
    pairs = {
        (row["sample"], row["other"]): row["relation"] for row in table(projects / "clean/qc.kinship.tsv")
    }
    assert pairs == {
        ("father", "mother"): "unrelated",
        ("father", "child"): "parent and child",
        ("mother", "child"): "parent and child",
    }


def test_each_fault_is_flagged_by_name_everywhere(projects):
    out, said = projects / "faulty", (projects / "faulty.log").read_text()
    checks = checks_in(out)
    assert flags_in(out) == dict.fromkeys(FAULTS, "fail")
    assert {
        (row["sample"], row["check"]) for row in table(out / "qc.checks.tsv") if row["verdict"] == "fail"
    } == FAULTS
    assert all(f"FAIL {sample}, {name}: {checks[sample][name]['advice']}" in said for sample, name in FAULTS)
    assert checks["mixture"]["contamination"]["low"] < 0.1 < checks["mixture"]["contamination"]["high"]
    for sample, lane in ("stranger", "stranger.3"), ("noisy", "noisy.2"):
        assert [
            name for name, own in checks[sample]["lanes"]["lanes"].items() if own["verdict"] == "fail"
        ] == [lane]
    archived = checks["mislabelled"]["identity"]["relatives"][0]
    assert archived["sample"].startswith("father in ") and archived["relation"] == "same person"
    dropped = {
        name: [row["dropped"] for row in table(out / f"{name}.targets.tsv")] for name in ("one", "alien")
    }
    assert dropped == {"one": ["no"] * 3, "alien": ["yes"] * 3}


def test_other_limits_or_patients_only_judge_again(projects, tmp_path):
    out = shutil.copytree(projects / "faulty", tmp_path / "out")

    def times():
        return {path.name: path.stat().st_mtime_ns for path in out.iterdir() if path.is_file()}

    before, options = times(), faulty_options(projects)
    said = run_project(projects, "faulty.csv", out, *options, "--fail-on-qc", status=1).stderr
    assert "checks have failed for mixture (contamination); mislabelled (sex);" in said and times() == before

    sheet = (projects / "faulty.csv").read_text().replace("5,other", "7,other")
    (tmp_path / "sheet.csv").write_text(sheet)
    run_project(
        projects, tmp_path / "sheet.csv", out, *options, "--qc-errors", "0.05", "--qc-contamination", "0.5"
    )
    mended = {
        ("one", "identity"),
        ("other", "identity"),
        ("mixture", "contamination"),
        ("stranger", "contamination"),
    }
    assert flags_in(out) == dict.fromkeys(FAULTS - mended, "fail") | {("noisy", "lanes"): "warn"}
    assert {name for name in before if times()[name] != before[name]} == {
        *("run.json", "report.html", "checkpoint.jsonl"),
        *("qc.checks.tsv", "qc.checks_mqc.json", "qc.kinship.tsv", "qc.fingerprints.jsonl.gz"),
    }
    assert run_json(out)["stages"] == run_json(projects / "faulty")["stages"]

    header, *rows = sheet.splitlines(keepends=True)
    (tmp_path / "sheet.csv").write_text(header + next(row for row in rows if ",one," in row))
    said = run_project(projects, tmp_path / "sheet.csv", out, *options, "--fail-on-qc").stderr
    assert set(flags_in(out)) == FAULTS - {("one", "identity"), ("other", "identity")} and "FAIL" not in said
    assert len(gzip.decompress((out / "qc.fingerprints.jsonl.gz").read_bytes()).splitlines()) == 7
    assert "mislabelled" in (out / "report.html").read_text()


def test_targets_lose_what_is_excluded_and_joint_keeps_the_verdicts(projects, tmp_path):
    bed, out = tmp_path / "targets.bed", tmp_path / "out"
    bed.write_text("chr1\t1000\t3000\tA\nchr1\t4000\t4100\tB\n")
    (tmp_path / "excluded.bed").write_text("chr1\t1500\t2000\nchr1\t4000\t5000\n")
    call = [
        "call",
        "-r",
        projects / "ref.fa",
        projects / "clean/father.bam",
        "--caller",
        "haplotype",
        "--gvcf",
    ]
    call += ["--targets", bed, "--exclude", tmp_path / "excluded.bed", "--qc-coverage", "90,80", "-o", out]
    mpiseq(*call)
    bed.write_text(bed.read_text().replace("A", "BRCA1"))
    assert "changed since father.targets.tsv was written" in mpiseq(*call).stderr
    (out / "father.targets.tsv").unlink()
    assert "changed since" not in mpiseq(*call).stderr
    rows = [(row["start"], row["end"], row["name"]) for row in table(out / "father.targets.tsv")]
    assert rows == [("1000", "1500", "BRCA1"), ("2000", "3000", "BRCA1")]

    before = checks_in(out), (out / "qc.checks.tsv").read_text()
    mpiseq("joint", "-r", projects / "ref.fa", out / "father.g.vcf.gz", "-o", out)
    assert (checks_in(out), (out / "qc.checks.tsv").read_text()) == before
    assert flags_in(out) == {("father", "coverage"): "fail"}


def test_ranks_regions_and_the_command_change_no_check(projects, tmp_path):
    clean, ped = projects / "clean", ("--ped", projects / "family.ped")
    cuts = "-n", 3, "--threads", 1, "--region-size", "9k", "--memory", "4M"
    run_project(projects, "clean.csv", tmp_path / "run", *ped, *cuts)
    rows = [row.split(",")[:4] for row in (projects / "clean.csv").read_text().splitlines()[1:]]
    lines = dict.fromkeys(f"{','.join(row)},{clean / row[1]}.bam\n" for row in rows)
    (tmp_path / "bams.csv").write_text("patient,sample,sex,negative_control,bam\n" + "".join(lines))
    mpiseq(
        "call",
        "-r",
        projects / "ref.fa",
        "--samples",
        tmp_path / "bams.csv",
        *ped,
        "--joint",
        "-o",
        tmp_path / "call",
    )
    assert run_json(tmp_path / "call")["cohort"]["members"] == ["father", "mother", "child"]

    def measured(out):
        names = "depth", "lanes", "lane_lods", "contamination", "sex_chromosomes"
        figures = [[sample[name] for name in names] for sample in run_json(out)["samples"].values()]
        checks = {
            name: {key: own[key] for key in own.keys() - {"duplicates"}}
            for name, own in checks_in(out).items()
        }
        beds = [gzip.decompress(path.read_bytes()) for path in sorted(out.glob("*.callable.bed.gz"))]
        return (
            figures,
            checks,
            beds,
            [(out / f"qc.{n}").read_bytes() for n in ("kinship.tsv", "fingerprints.jsonl.gz")],
        )

    assert measured(tmp_path / "run") == measured(tmp_path / "call") == measured(clean)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("clean/qc.checks.tsv", "is not a sample's fingerprint"),
        ("clean/qc.fingerprints.jsonl.gz", "on this reference"),
    ],
)
def test_a_wrong_archive_is_refused_before_any_work(projects, small, tmp_path, name, message):
    assert message in error_of("align", *reads_of(small), "--fingerprints", projects / name, "-o", tmp_path)
    assert not (tmp_path / "S.bam").exists()


def test_real_mixtures_rise_in_order_and_a_real_family_has_no_flag(real_set, tmp_path):
    folder = real_set("ceph-trio")
    people = {name: read_pairs(folder / name) for name in ("father", "mother", "son")}
    samples = {f"{name},{name}": [pairs] for name, pairs in people.items()}
    samples |= {f",{n}": [mixed(people["mother"], people["father"], n)] for n in REAL_PERCENTS[1:]}
    samples |= {"father,swapped": [people["mother"]], ",lanes": [people["son"], people["father"]]}
    rows = [
        f"{cells},{write_pairs(tmp_path / f'{number}.{lane}', pairs)}\n"
        for number, (cells, lanes) in enumerate(samples.items())
        for lane, pairs in enumerate(lanes)
    ]
    (tmp_path / "sheet.csv").write_text("patient,sample,fastq_1,fastq_2\n" + "".join(rows))
    run_project(folder, tmp_path / "sheet.csv", tmp_path / "out", "--ped", folder / "family.ped")
    checks, flags = checks_in(tmp_path / "out"), flags_in(tmp_path / "out")
    found = [checks[str(name)]["contamination"] for name in ("mother", *REAL_PERCENTS[1:])]
    assert all(one["low"] <= n / 100 <= one["high"] for one, n in zip(found, REAL_PERCENTS, strict=True))
    assert (values := [one["value"] for one in found]) == sorted(set(values))
    assert {flag for flag in flags if flag[0] in people} == {("father", "identity")}
    assert flags["swapped", "identity"] == flags["lanes", "lanes"] == flags["20", "contamination"] == "fail"
    assert {pair["relation"] for pair in checks["son"]["identity"]["relatives"]} == {"unknown"}
