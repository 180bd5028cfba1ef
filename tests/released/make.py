"""Has a release write what its users could have stored. What it wrote is never made again.

    PYTHONPATH=BUILT_CHECKOUT_OF_THE_RELEASE python tests/released/make.py RELEASE

This leaves RELEASE.tar.xz and RELEASE.json beside this file. The archive has simulated inputs, and a folder for each
job as it finished and as a kill in each stage left it. The JSON file lists those folders, and all commands' options.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pysam

from mpiseq import cli
from mpiseq.simulation import genome, reads, sample, variants

PAIR = "-r ref.fa -1 reads_1.fq.gz -2 reads_2.fq.gz --sample S --chunk-bases 15k"
SORTED = ["align", "duplicates", "sort", "compress", "statistics", "gather"]
BLAST = "blast --program blastn --query queries.fa --db db/genome --batch-len 600"
JOBS = {
    "run": (
        f"run {PAIR} --region-size 1500 --known-sites known.vcf.gz --realign --results run-results",
        ["sites", "align", "duplicates", "sort", "recalibrate", "call", "statistics", "gather", "upload"],
    ),
    "gvcf": (
        f"run {PAIR} --region-size 1500 --caller haplotype --gvcf --cram --targets confident.bed --quality-bins 10,30",
        ["sort", "call"],
    ),
    "cohort": (
        "run -r ref.fa --samples sheet.csv --chunk-bases 15k --region-size 2k",
        ["align", "call", "gather"],
    ),
    "bam": ("run -r ref.fa --bam align/S.bam --region-size 1500 --no-markdup", ["read", "join", "call"]),
    "chunks": ("run -r ref.fa --chunks split --region-size 1500", ["align"]),
    "align": (f"align {PAIR} --region-size 1500", SORTED),
    "unsorted": (f"align {PAIR} --unsorted --drop-unmapped", ["align", "gather"]),
    "blast": (f"{BLAST} --options '-outfmt 7'", ["search", "gather"]),
    "batches": (f"{BLAST} --no-merge", ["search"]),
    "map": ("map texts --command ./shout", ["map"]),
}
# The job dies as its progress bar moves, as if by SIGKILL.
KILLED = """
import os, sys
from mpiseq import cli
from mpiseq.report.progress import Meter
stage, advance = sys.argv.pop(1), Meter.advance
def dying(meter, *progress):
    advance(meter, *progress)
    if meter.name == stage and meter.tasks >= (2 if stage in ("align", "sort", "call", "search", "map") else 1):
        os._exit(137)
Meter.advance = dying
cli.main()
"""


def simulate():
    rng = np.random.default_rng(1)
    contigs = genome.random_genome(rng, {"chr1": 4000, "chr2": 1500})
    genome.write_fasta(Path("ref.fa"), contigs)
    pysam.faidx("ref.fa")
    planted = [variant for contig in contigs for variant in variants.random_variants(rng, contig)]
    files = sample.SimulatedSample.in_folder(Path(), Path("ref.fa"))
    sample.write_sample(rng, files, contigs, planted, reads.Library(depth=11))
    shutil.copy("reads_2.fq.gz", "single.fq.gz")
    Path("sheet.csv").write_text("sample,fastq_1,fastq_2\nA,reads_1.fq.gz,reads_2.fq.gz\nB,single.fq.gz,\n")
    bases = contigs[0].bases.decode()
    Path("queries.fa").write_text("".join(f">q{at}\n{bases[at : at + 300]}\n" for at in range(0, 3000, 300)))
    subprocess.run(["makeblastdb", "-in", "ref.fa", "-dbtype", "nucl", "-out", "db/genome"], check=True)
    Path("texts").mkdir()
    for word in "one", "two", "three", "four":
        Path("texts", word).write_text(f"{word}\n")
    Path("shout").write_text("#!/bin/sh\nexec tr a-z A-Z\n")
    Path("shout").chmod(0o755)
    round_times(Path())


def round_times(folder):
    """Jobs know some files by their times, and tar keeps only whole seconds exactly."""
    for path in folder.rglob("*"):
        os.utime(path, (1_700_000_000, 1_700_000_000))


def run_jobs():
    def run(command, *program, status=0):
        done = subprocess.run([sys.executable, *(program or ("-m", "mpiseq")), *shlex.split(command)])
        assert done.returncode == status, command

    run("index ref.fa")
    run("split -o split -1 reads_1.fq.gz -2 reads_2.fq.gz --sample S --chunk-bases 15k")
    run(f"{BLAST} --estimate --price-per-core-hour 0.04 -o estimated")
    for name, (command, stages) in sorted(JOBS.items()):
        for stage in stages:
            run(f"{command} --threads 1 -o {name}-in-{stage}", "-c", KILLED, stage, status=137)
        run(f"{command} --threads 1 -o {name}")
        round_times(Path(name))


def options():
    """Each command's flags and arguments, with their defaults and choices."""

    def describe(action):
        default = action.default if isinstance(action.default, bool | int | str) else None
        return {"default": default, "choices": list(action.choices or ()), "values": action.nargs}

    (commands,) = (
        item for item in cli.build_parser()._actions if isinstance(item, argparse._SubParsersAction)
    )
    return {
        name: {flag: describe(action) for action in parser._actions for flag in action.option_strings or [""]}
        for name, parser in commands.choices.items()
    }


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    stem = Path(__file__).resolve().with_name(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        simulate()
        run_jobs()
        with tarfile.open(stem.with_suffix(".tar.xz"), "x:xz", preset=9) as archive:
            archive.add(".", filter=anonymous)
    jobs = {name: {"command": command, "killed_in": stages} for name, (command, stages) in JOBS.items()}
    stem.with_suffix(".json").write_text(json.dumps({"jobs": jobs, "options": options()}, indent=1) + "\n")
