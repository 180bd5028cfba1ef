"""Joint calls beside single ones, on a simulated cohort and on real trios, and the rank of planted mutations."""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np
import pysam
from numpy.random import Generator

from benchmarks import artefacts, runs, truth_command
from benchmarks.population import child_of, unrelated_people
from benchmarks.scoring import Accuracy, score
from benchmarks.stutter import stuttered
from benchmarks.tables import markdown_table
from benchmarks.truth_sets import truth_set
from benchmarks.workload import copy_reference
from mpiseq.formats.contigs import Contig
from mpiseq.options import values
from mpiseq.simulation.genome import Stretch, write_fasta
from mpiseq.simulation.reads import Library
from mpiseq.simulation.sample import SimulatedSample, simulate_once, write_sample
from mpiseq.simulation.variants import Variant, passes, random_variants, write_vcf
from mpiseq.system.children import run_tool

PLANTED: Final = 5
_TRIOS_PLANTED: Final = 4
_START: Final = 40_000_000
_TRIOS: Final = {"ceph-trio": ("ceph-trio", "mother"), "na12878-parents": ("na12878-small", "NA12878")}
"""For each, the set that has a truth, and whose that is."""


def own_calls(cohort: Path) -> dict[str, list[Variant]]:
    """Each sample's passing variants. A deleted base counts as the reference, since the deletion has its own line."""
    with pysam.VariantFile(str(cohort)) as records:
        calls: dict[str, list[Variant]] = {str(name): [] for name in records.header.samples}
        for record in filter(passes, records):
            alleles = tuple(allele for allele in record.alleles or () if allele != "*")
            for name, own in calls.items():
                genotype = tuple(n if n and n < len(alleles) else 0 for n in record.samples[name]["GT"])
                if any(genotype):
                    own.append(Variant(record.chrom, record.start, alleles, genotype))
    return calls


def de_novo_scores(cohort: Path, child: str) -> list[tuple[float, int]]:
    """With their 0-based places, the highest first."""
    with pysam.VariantFile(str(cohort)) as records:
        scores = [(record.samples[child]["DNQ"], record.start) for record in records]
    return sorted(((score, start) for score, start in scores if score is not None), reverse=True)


def _compare(out: Path, reference: Path, truths: Mapping[str, tuple[Path, Path]]) -> list[list[Accuracy]]:
    """Those of the single calls, and of the joint ones."""
    with pysam.FastaFile(str(reference)) as fasta:
        contigs = list(map(Contig, fasta.references, fasta.lengths))
    joint, own, single, together = own_calls(out / "cohort.vcf.gz"), out.with_name("own.vcf.gz"), [], []
    for name, (truth, confident) in truths.items():
        write_vcf(own, contigs, joint[name], name)
        single.append(score(reference, truth, confident, out / f"{name}.g.vcf.gz"))
        together.append(score(reference, truth, confident, own, min_qual=0))
    return [single, together]


def _row(title: str, compared: Sequence[Sequence[Accuracy]]) -> list[str]:
    def cell(accuracies: Sequence[Accuracy], kind: int) -> str:
        counts = [accuracy[kind] for accuracy in accuracies]
        return f"{sum(c.false_positives for c in counts):,} + {sum(c.false_negatives for c in counts):,}"

    variants = sum(c.true_positives + c.false_negatives for accuracy in compared[0] for c in accuracy)
    errors = [f"{sum(c.errors for accuracy in some for c in accuracy):,}" for some in compared]
    return [title, f"{variants:,}", *(cell(some, kind) for kind in (0, 1) for some in compared), *errors]


def _stretch(options: argparse.Namespace, folder: Path) -> Stretch:
    """Of chromosome 20, as a reference of its own."""
    with pysam.FastaFile(
        str(copy_reference(options.data / "human-chr20/ref.fa.gz", options.work / "human-chr20"))
    ) as f:
        stretch = Stretch(
            "piece", 0, f.fetch(f.references[0], _START, _START + options.length).upper().encode()
        )
    if not (folder / "ref.fa.fai").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_fasta(folder / "ref.fa", [stretch])
        pysam.faidx(str(folder / "ref.fa"))
    return stretch


def _sequence(
    rng: Generator, folder: Path, stretch: Stretch, people: Mapping[str, Sequence[Variant]], library: Library
) -> dict[str, tuple[Path, Path]]:
    """Writes their reads and a sample sheet. Returns each one's truth, and where it holds."""
    samples = {name: SimulatedSample.in_folder(folder / name, folder / "ref.fa") for name in people}
    for (name, sample), own_rng in zip(samples.items(), rng.spawn(len(samples)), strict=True):
        simulate = partial(write_sample, own_rng, sample, [stretch], people[name], library)
        simulate_once(sample, {"variants": len(people[name]), "depth": library.depth}, simulate)
    rows = (f"{name},{name}/{s.reads_1.name},{name}/{s.reads_2.name}\n" for name, s in samples.items())
    (folder / "samples.csv").write_text("sample,fastq_1,fastq_2\n" + "".join(rows))
    return {name: (sample.truth, sample.confident) for name, sample in samples.items()}


def _run(folder: Path, reference: Path, reads: Sequence[str | Path], *options: str | Path) -> Path:
    """The gVCFs are kept for the next run, and always joined again."""
    out = folder / "out"
    print(f"Making {out}", file=sys.stderr)
    (out / "cohort.vcf.gz").unlink(missing_ok=True)
    run_tool([*runs.MPISEQ, "run", "-r", reference, *reads, *options, "--joint", "--update", "-o", out])
    return out


def _simulated(options: argparse.Namespace, name: str, library: Library) -> list[str]:
    folder = options.work / f"cohort-{name}-{options.samples}-{options.length}-{options.seed}"
    rng, stretch = np.random.default_rng(options.seed), _stretch(options, folder)
    people = {f"S{number}": own for number, own in enumerate(unrelated_people(rng, stretch, options.samples))}
    truths = _sequence(rng, folder, stretch, people, library)
    out = _run(folder, folder / "ref.fa", ["--samples", folder / "samples.csv"])
    return _row(f"{options.samples} simulated, {name}", _compare(out, folder / "ref.fa", truths))


def _thinned(source: Path, folder: Path, kept: int, step: int) -> Path:
    """A copy of a sample sheet whose files have one of every so many pairs."""
    folder.mkdir(parents=True, exist_ok=True)
    heading, *rows = (line.split(",") for line in source.read_text().splitlines())
    for row in rows:
        for column in 2, 3:
            path = folder / f"{row[0]}_{column - 1}.fq"
            if not path.exists():
                with pysam.FastxFile(str(source.parent / row[column])) as reads:
                    path.write_text("".join(f"{read}\n" for n, read in enumerate(reads) if n % step == kept))
            row[column] = path.name
    (folder / source.name).write_text("".join(",".join(row) + "\n" for row in [heading, *rows]))
    return folder / source.name


def _real_trio(options: argparse.Namespace, name: str, step: int) -> list[str]:
    known, person = truth_set(_TRIOS[name][0], options.data, options.work), _TRIOS[name][1]
    single, joint = [], []
    for kept in range(step):
        folder = options.work / f"cohort-{name}-{kept}-of-{step}"
        sheet = _thinned(options.data / name / "samples.csv", folder, kept, step)
        out = _run(folder, known.reference, ["--samples", sheet])
        (alone,), (together,) = _compare(out, known.reference, {person: (known.truth, known.confident)})
        single.append(alone)
        joint.append(together)
    return _row(name + (f", each of {step} parts" if step > 1 else ""), [single, joint])


def _real_alone(options: argparse.Namespace, name: str) -> list[str]:
    known = truth_set(name, options.data, options.work)
    out = _run(options.work / f"cohort-{name}", known.reference, known.reads)
    (gvcf,) = out.glob("*.g.vcf.gz")
    truths = {gvcf.name.removesuffix(".g.vcf.gz"): (known.truth, known.confident)}
    return _row(f"{name} alone", _compare(out, known.reference, truths))


def _planted(options: argparse.Namespace, name: str, library: Library, seed: int) -> str:
    folder = options.work / f"cohort-planted-{name}-{options.length}-{seed}"
    rng, stretch = np.random.default_rng(seed), _stretch(options, folder)
    father, mother = unrelated_people(rng, stretch, 2)
    taken = np.array([0, stretch.end, *(variant.start for variant in father + mother)])
    free = [v for v in random_variants(rng, stretch, 3e-4, 2e-4) if abs(taken - v.start).min() > 500]
    new = [free[n]._replace(genotype=(0, 1)) for n in rng.choice(len(free), PLANTED, replace=False)]
    people = {"father": father, "mother": mother, "child": sorted(child_of(father, mother) + new)}
    _sequence(rng, folder, stretch, people, library)
    (folder / "family.ped").write_text("F child father mother 2 0\n")
    out = _run(
        folder, folder / "ref.fa", ["--samples", folder / "samples.csv"], "--ped", folder / "family.ped"
    )
    ranked, places = de_novo_scores(out / "cohort.vcf.gz", "child"), {variant.start for variant in new}
    first = [score for score, place in ranked[:PLANTED] if place in places]
    return (
        f"{name}: {len(first)} of {PLANTED} planted mutations ({sum(not v.is_snp for v in new)} indels) are the first "
        f"of {len(ranked):,} lines, with DNQ {', '.join(f'{score:.0f}' for score in first)}. "
        f"The best other has {max(score for score, place in ranked if place not in places):.0f}."
    )


def _rows(options: argparse.Namespace) -> Iterator[list[str]]:
    kinds = [f"{kind}, {way}" for kind in ("SNPs", "Indels", "All errors") for way in ("single", "joint")]
    yield ["Cohort", "Variants", *kinds]
    yield _simulated(options, "10x", Library(depth=10, copying=stuttered))
    yield _simulated(options, "10x-messy", artefacts.messy_library(10))
    yield _simulated(options, "4x", Library(depth=4, copying=stuttered))
    if not options.no_real:
        yield from (_real_trio(options, name, step) for name in _TRIOS for step in (1, 3))
        yield from (_real_alone(options, name) for name in ("na12878-lanes", "hg002-hard"))


def _report(options: argparse.Namespace) -> None:
    print(
        markdown_table(list(_rows(options))),
        "\nErrors are false + missed. A wrong genotype is one of each.\n",
    )
    for name, library in ("30x", Library(copying=stuttered)), ("30x-messy", artefacts.messy_library(30)):
        for seed in range(options.seed, options.seed + _TRIOS_PLANTED):
            print(_planted(options, name, library, seed))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = truth_command.new_parser("cohort_accuracy", __doc__)
    add = parser.add_argument
    add("--samples", type=values.at_least(2), default=50, metavar="N", help="default: %(default)s")
    add("--length", type=values.bases, default=200_000, metavar="BP", help="default: %(default)s")
    add(
        "--seed",
        type=values.at_least(0),
        default=3,
        metavar="N",
        help="1 and 2 were tuned on; default: %(default)s",
    )
    add("--no-real", action="store_true", help="leave out the real reads")
    return truth_command.run(_report, truth_command.parse(parser, arguments))


if __name__ == "__main__":
    sys.exit(main())
