"""Compare the haplotype caller's phase with WhatsHap's, and with the planted one in simulated sets."""

import argparse
import shutil
import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Final, NamedTuple

import pysam

from benchmarks import truth_command
from benchmarks.alleles import Allele, normalised, passing_records
from benchmarks.tables import markdown_table, share_cell
from benchmarks.truth_sets import SETS, Real, TruthSet, truth_set
from benchmarks.workload import file_checksum
from mpiseq.errors import UsageError
from mpiseq.system.children import run_tool

_DIPLOID: Final = [name for name, kind in SETS.items() if not (isinstance(kind, Real) and kind.is_amplicon)]
_REAL: Final = [name for name in _DIPLOID if isinstance(SETS[name], Real)]


class Phase(NamedTuple):
    block: tuple[str, int | None] | None
    """The contig and PS, if it is phased."""
    is_flipped: bool


Hets = dict[tuple[tuple[Allele, ...], ...], Phase]
"""In order of position, by the changes on the two haplotypes, so that any spelling matches."""


class Agreement(NamedTuple):
    hets: int
    ours: int
    theirs: int
    both: int
    agreeing: int


def main(arguments: Sequence[str] | None = None) -> int:
    parser = truth_command.new_parser("phasing", __doc__)
    truth_command.add_sets(parser, _DIPLOID, [*_REAL, "test-30x"])
    parser.set_defaults(span=300_000)
    return truth_command.run(_report, truth_command.parse(parser, arguments))


def hets_in(vcf: Path, reference: Path) -> Hets:
    hets = {}
    for record in passing_records(vcf):
        call = record.samples[0]
        if len(set(call["GT"]) - {None}) == 2:
            sides = [tuple(normalised(reference, record, number)) for number in call["GT"]]
            block = (record.chrom, call.get("PS")) if call.phased else None
            hets[tuple(sorted(sides))] = Phase(block, sides[0] > sides[1])
    return hets


def _link(first: Phase, second: Phase) -> bool | None:
    """Whether they are flipped alike, if they are phased together."""
    return first.is_flipped == second.is_flipped if first.block and first.block == second.block else None


def agreement(ours: Hets, theirs: Hets) -> Agreement:
    """Over neighbouring pairs, of the same calls phased twice."""
    links = [(_link(ours[a], ours[b]), _link(theirs[a], theirs[b])) for a, b in pairwise(ours)]
    both = [our == their for our, their in links if our is not None and their is not None]
    phased = (sum(pair[side] is not None for pair in links) for side in (0, 1))
    return Agreement(len(ours), next(phased), next(phased), len(both), sum(both))


def switches(calls: Hets, truth: Hets) -> tuple[int, int]:
    """The pairs of true hets that follow each other in a phase set, and how many of them are switched."""
    blocks = defaultdict(list)
    for het, phase in calls.items():
        if phase.block and het in truth:
            blocks[phase.block].append(phase.is_flipped == truth[het].is_flipped)
    switched = [a != b for block in blocks.values() for a, b in pairwise(block)]
    return len(switched), sum(switched)


def phased_by_whatshap(sample: TruthSet, calls: Path) -> Path:
    """Of the passing calls alone. It is kept for as long as their genotypes stay the same."""
    bare = sample.folder / "unphased.vcf"
    write_unphased(calls, bare)
    phased = sample.folder / f"whatshap-{file_checksum(bare)[:16]}.vcf.gz"
    if not phased.exists():
        if not shutil.which("whatshap"):
            raise UsageError("whatshap is not on the PATH; install mpiseq[benchmarks]")
        for outdated in sample.folder.glob("whatshap-*"):
            outdated.unlink()
        pysam.faidx(str(sample.reference))
        partial = sample.folder / "whatshap-partial.vcf.gz"
        options = ["--ignore-read-groups", "--reference", str(sample.reference), "--output", str(partial)]
        run_tool(["whatshap", "phase", *options, bare, sample.bam()])
        partial.replace(phased)
        pysam.tabix_index(str(phased), preset="vcf", csi=True)
    return phased


def write_unphased(calls: Path, path: Path) -> None:
    header = pysam.VariantHeader()
    header.formats.add("GT", 1, "String", "Genotype")
    header.add_sample("S")
    with pysam.VariantFile(str(calls)) as vcf:
        for contig in vcf.header.contigs.values():
            header.contigs.add(contig.name, contig.length)
    with pysam.VariantFile(str(path), "w", header=header) as bare:
        for record in passing_records(calls):
            call = {"GT": sorted(record.samples[0]["GT"])}
            bare.write(bare.new_record(record.chrom, record.start, alleles=record.alleles, samples=[call]))


def _report(options: argparse.Namespace) -> None:
    real = {}
    simulated = [["set", "phased by", "passing hets", "phased pairs of true hets", "switches", "share"]]
    for name in dict.fromkeys(options.sets):
        sample = truth_set(name, options.data, options.work, options.span)
        calls = sample.calls("haplotype", again=True)
        ours, theirs = (hets_in(vcf, sample.reference) for vcf in (calls, phased_by_whatshap(sample, calls)))
        if name in _REAL:
            real[name] = agreement(ours, theirs)
            continue
        truth = hets_in(sample.truth, sample.reference)
        for phaser, hets in (("haplotype", ours), ("WhatsHap", theirs)):
            pairs, wrong = switches(hets, truth)
            simulated.append([name, phaser, *map(str, (len(hets), pairs, wrong)), share_cell(wrong, pairs)])

    if real:
        real["all"] = Agreement(*map(sum, zip(*real.values(), strict=True)))
        rows = [["set", "passing hets", "haplotype", "WhatsHap", "both", "agreeing", "share"]]
        rows += [[name, *map(str, n), share_cell(n.agreeing, n.both)] for name, n in real.items()]
        print(f"Neighbouring pairs of hets that are phased together.\n\n{markdown_table(rows)}\n")
    if len(simulated) > 1:
        print(f"Against the planted haplotypes.\n\n{markdown_table(simulated)}\n")


if __name__ == "__main__":
    sys.exit(main())
