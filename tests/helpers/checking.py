"""Two simulated projects on one small genome: a clean family, and samples that each have one fault."""

import csv

import numpy as np
import pytest

from benchmarks.contamination import mixed, sequenced, write_pairs
from benchmarks.population import child_of, unrelated_people
from mpiseq.simulation.genome import random_genome, substituted, write_fasta
from mpiseq.simulation.variants import haplotypes
from tests.helpers.jobs import mpiseq, run_json

HEADER = "patient,sample,sex,negative_control,lane,fastq_1,fastq_2"
DEPTH = 24
TARGETS = "chr1\t0\t100000\tALL\nchrX\t1000\t23000\tDMD\nchrY\t500\t3500\tSRY\n"


def simulate_projects(folder):
    rng = np.random.default_rng(1)
    genome = random_genome(rng, {"chr1": 100_000, "chrX": 24_000, "chrY": 4_000})
    write_fasta(folder / "ref.fa", genome)
    people = [list(unrelated_people(rng, contig, 9)) for contig in genome]
    people[0].append(child_of(*people[0][:2]))

    def reads(person, sex, depth=DEPTH):
        one, x, y = (haplotypes(contig, own[person]) for contig, own in zip(genome, people, strict=True))
        return sequenced(rng, one + (x if sex == "XX" else [x[0], y[0]]), depth)

    def misread(record):
        name, bases, rest = record.split(b"\n", 2)
        bases = np.frombuffer(bases, np.uint8)
        wrong = np.where(rng.random(len(bases)) < 0.039, substituted(rng, bases), bases)
        return b"\n".join([name, wrong.tobytes(), rest])

    def sheet(name, samples):
        rows = [
            f"{cells},{lane},{write_pairs(folder / f'{name}{number}.{lane}', pairs)}"
            for number, (cells, lanes) in enumerate(samples.items())
            for lane, pairs in enumerate(lanes, 1)
        ]
        (folder / f"{name}.csv").write_text("\n".join([HEADER, *rows]) + "\n")

    father, child, half = reads(0, "XY"), reads(-1, "XX"), DEPTH / 2
    sheet(
        "clean",
        {
            "F,father,XY,no": [father],
            "M,mother,XX,no": [reads(1, "XX")],
            "C,child,XX,no": [child[::2], child[1::2]],
            ",water,,yes": [[]],
        },
    )
    (folder / "family.ped").write_text("1 father 0 0 1\n1 mother 0 0 2\n1 child father mother 2\n")
    alien = random_genome(rng, {"alien": 2_000})[0].bases
    sheet(
        "faulty",
        {
            "1,mixture,XX,": [mixed(reads(2, "XX"), reads(3, "XX", 3), 10)],
            "F,mislabelled,XX,": [reads(0, "XY", 16)],
            "3,stranger,XX,": [reads(4, "XX", 8), reads(4, "XX", 8), reads(3, "XX", 6)],
            "4,noisy,XX,": [reads(5, "XX", half), [tuple(map(misread, pair)) for pair in reads(5, "XX", 2)]],
            "5,one,XX,": [reads(6, "XX", 16)],
            "5,other,XX,": [reads(7, "XX", 16)],
            "6,alien,,": [sequenced(rng, [alien, alien], 30)],
            ",dirty,,yes": [father[:500]],
        },
    )


def run_project(folder, sheet, out, *more, status=0):
    return mpiseq(
        "run", "-r", folder / "ref.fa", "--samples", folder / sheet, "-o", out, *more, status=status
    )


def checks_in(out):
    return {name: sample["checks"] for name, sample in run_json(out)["samples"].items()}


def flags_in(out):
    return {
        (sample, name): check["verdict"]
        for sample, checks in checks_in(out).items()
        for name, check in checks.items()
        if check["verdict"] in ("warn", "fail")
    }


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture(scope="session")
def projects(made_once):
    """The folder of both, with their results in `clean` and `faulty`."""

    def make(folder):
        simulate_projects(folder)
        (folder / "targets.bed").write_text(TARGETS)
        run_project(folder, "clean.csv", folder / "clean", "--ped", folder / "family.ped", "--fail-on-qc")
        said = run_project(folder, "faulty.csv", folder / "faulty", *faulty_options(folder)).stderr
        (folder / "faulty.log").write_text(said)

    return made_once("checked projects", make)


def faulty_options(folder):
    archive = folder / "clean" / "qc.fingerprints.jsonl.gz"
    return "--fingerprints", archive, "--targets", folder / "targets.bed", "--callable-depth", 4
