"""The estimate of contamination, where one person's reads are mixed into another's: real ones, or simulated."""

import argparse
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any, Final

import numpy as np
import pysam
from xopen import xopen

from benchmarks import truth_command
from benchmarks.population import child_of, unrelated_people
from benchmarks.runs import MPISEQ, read_run
from benchmarks.tables import markdown_table
from benchmarks.workload import STANDARD_SPAN
from mpiseq.options import values
from mpiseq.simulation.genome import Stretch, write_fasta
from mpiseq.simulation.reads import Library, simulate_pairs
from mpiseq.simulation.variants import Variant, haplotypes, random_variants
from mpiseq.system.children import run_tool

REAL_PERCENTS: Final = (0, 5, 10, 20)
SIMULATED_PERCENTS: Final = (0, 1, 2, 5, 10, 20)

_FIRST_BASE = 10_000_000
_POPULATION = 100
_TRIOS = {
    "ceph-trio": ("ceph-trio/father", "ceph-trio/mother", "ceph-trio/son"),
    "na12878-small": ("na12878-parents/NA12891", "na12878-parents/NA12892", "na12878-small/reads"),
}

Pairs = list[tuple[bytes, bytes]]
"""FASTQ records."""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = truth_command.new_parser("contamination", __doc__)
    parser.add_argument("kind", choices=["real", "simulated"])
    parser.add_argument(
        "--bases", type=values.bases, default=STANDARD_SPAN, help="simulated; default: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    options = truth_command.parse(parser, arguments)
    return truth_command.run(_real if options.kind == "real" else _simulated, options)


def read_pairs(stem: Path) -> Pairs:
    with (
        xopen(f"{stem}_1.fq.gz", "rb", threads=0) as firsts,
        xopen(f"{stem}_2.fq.gz", "rb", threads=0) as seconds,
    ):
        return _pairs(firsts.read(), seconds.read())


def sequenced(rng: np.random.Generator, copies: Sequence[bytes], depth: float) -> Pairs:
    batches = simulate_pairs(rng, copies, Library(depth=depth, slippage=2e-4))
    return [pair for batch in batches for pair in _pairs(*batch)]


def _pairs(*texts: bytes) -> Pairs:
    lines = (text.splitlines(keepends=True) for text in texts)
    firsts, seconds = ([b"".join(own[n : n + 4]) for n in range(0, len(own), 4)] for own in lines)
    return list(zip(firsts, seconds, strict=True))


def mixed(own: Pairs, foreign: Pairs, percent: float) -> Pairs:
    """As many pairs as `own` has."""
    count = round(len(own) * percent / 100)
    return own[count:] + foreign[:count]


def write_pairs(stem: Path, pairs: Pairs) -> str:
    """Returns the two cells of a sheet."""
    paths = [stem.with_name(f"{stem.name}_{mate}.fq") for mate in (1, 2)]
    for mate, path in enumerate(paths):
        path.write_bytes(b"".join(pair[mate] for pair in pairs))
    return ",".join(map(str, paths))


def _aligned(folder: Path, reference: Path, samples: Iterator[tuple[str, Pairs]]) -> Mapping[str, Any]:
    rows = [f"{name},{write_pairs(folder / name, pairs)}\n" for name, pairs in samples]
    (folder / "sheet.csv").write_text("".join(["sample,fastq_1,fastq_2\n", *rows]))
    places = "-r", reference, "--index-dir", folder / "index", "-o", folder / "out"
    run_tool([*MPISEQ, "align", "--samples", folder / "sheet.csv", *places])
    return dict(read_run(folder / "out")["samples"])


def _new_folder(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def _cell(sample: Mapping[str, Any]) -> str:
    found = sample["checks"]["contamination"]
    if found["value"] is None:
        return "unknown"
    return f"{100 * found['value']:.2f} ({100 * found['low']:.1f} to {100 * found['high']:.1f}), {found['verdict']}"


def _real(options: argparse.Namespace) -> None:
    rows = [["Reads", "Mixed into", *(f"{percent}%" for percent in REAL_PERCENTS)]]
    for source, stems in _TRIOS.items():
        people = {
            Path(stem).name.replace("reads", "NA12878"): read_pairs(options.data / stem) for stem in stems
        }
        mixtures = (
            (f"{own}-{other}-{percent}", mixed(people[own], people[other], percent))
            for own, other in permutations(people, 2)
            for percent in REAL_PERCENTS
        )
        found = _aligned(_new_folder(options.work / "mixtures"), options.data / source / "ref.fa", mixtures)
        for own, other in permutations(people, 2):
            rows.append(
                [other, own, *(_cell(found[f"{own}-{other}-{percent}"]) for percent in REAL_PERCENTS)]
            )
    print(markdown_table(rows))


def _simulated(options: argparse.Namespace) -> None:
    folder, rng = _new_folder(options.work / "mixtures"), np.random.default_rng(options.seed)
    with pysam.FastxFile(str(next((options.data / "human-chr20").glob("*.fa.gz")))) as fasta:
        bases = str(next(fasta).sequence)[_FIRST_BASE : _FIRST_BASE + options.bases].upper().encode()
    stretch = Stretch("part", 0, bases)
    write_fasta(folder / "ref.fa", [stretch])
    host, stranger, *others = unrelated_people(rng, stretch, _POPULATION)
    _write_frequencies(folder / "frequencies.vcf", others)
    contaminants = {
        "stranger": stranger,
        "distant": random_variants(rng, stretch),
        "child": child_of(host, stranger),
    }
    own = sequenced(rng, haplotypes(stretch, host), 30)

    def mixtures() -> Iterator[tuple[str, Pairs]]:
        yield "clean", own
        for kind, variants in contaminants.items():
            foreign = sequenced(rng, haplotypes(stretch, variants), 30 * max(SIMULATED_PERCENTS) / 100)
            yield from (
                (f"{kind}-{percent}", mixed(own, foreign, percent)) for percent in SIMULATED_PERCENTS[1:]
            )

    alone = _aligned(folder, folder / "ref.fa", mixtures())
    bams = [folder / "out" / f"{name}.bam" for name in alone if name.startswith(("clean", "stranger"))]
    places = "-r", folder / "ref.fa", "--index-dir", folder / "index", "-o", folder / "called"
    run_tool([*MPISEQ, "call", *bams, "--allele-frequencies", folder / "frequencies.vcf", *places])
    results = [(kind, "no", alone) for kind in contaminants] + [
        ("stranger", "yes", read_run(folder / "called")["samples"])
    ]
    rows = [
        [kind, given, _cell(found["clean"]), *(_cell(found[f"{kind}-{n}"]) for n in SIMULATED_PERCENTS[1:])]
        for kind, given, found in results
    ]
    print(markdown_table([["Contaminant", "Frequencies", *(f"{n}%" for n in SIMULATED_PERCENTS)], *rows]))


def _write_frequencies(path: Path, people: Sequence[Sequence[Variant]]) -> None:
    copies: defaultdict[tuple[str, int, tuple[str, ...]], int] = defaultdict(int)
    for variant in (variant for person in people for variant in person):
        copies[variant[:3]] += sum(variant.genotype)
    lines = (
        f"{contig}\t{start + 1}\t.\t{alleles[0]}\t{alleles[1]}\t.\t.\tAF={count / (2 * len(people)):.4f}\n"
        for (contig, start, alleles), count in sorted(copies.items())
    )
    path.write_text("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n" + "".join(lines))


if __name__ == "__main__":
    sys.exit(main())
