"""A project of real reads that changes, and what an update of it must leave."""

import gzip
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace

import pysam

from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from tests.helpers.jobs import TIMEOUT, environment, mpiseq, run_json

_PAIRS_PER_LANE = 900


@dataclass(frozen=True)
class Plan:
    """What a call asks for."""

    lanes: tuple[tuple[str, str], ...] = (("A", "son0"), ("A", "son1"), ("B", "father0"))
    options: tuple[str, ...] = ("--caller", "haplotype")
    reference: str = "ref.fa"

    @property
    def samples(self):
        return list(dict.fromkeys(sample for sample, _ in self.lanes))

    def plus(self, *options):
        return replace(self, options=(*self.options, *options))


FIRST = Plan()
ALONE = Plan(FIRST.lanes[:2])
RECALIBRATED = ALONE.plus("--known-sites", "truth.vcf.gz", "--realign", "--keep-original-qualities")
BINNED_CRAM = ALONE.plus("--cram", "--quality-bins", "10,20")


def _by_bcftools(plan):
    return replace(plan, options=plan.options[2:])


CHANGES = {
    # Before, after, and whether the alignments of A stay.
    "new lane": (FIRST, Plan((*FIRST.lanes, ("A", "son2"))), False),
    "removed lane": (FIRST, Plan(FIRST.lanes[1:]), False),
    "replaced lane": (FIRST, Plan((("A", "son2"), *FIRST.lanes[1:])), False),
    "replaced lane of the same size": (FIRST, Plan((("A", "edited"), *FIRST.lanes[1:])), False),
    "new sample": (ALONE, FIRST, True),
    "sample taken off": (FIRST, Plan((*ALONE.lanes, ("C", "son2"))), True),
    "ploidy": (ALONE, ALONE.plus("--ploidy", "1"), True),
    "caller": (_by_bcftools(ALONE), ALONE, True),
    "caller options": (ALONE, ALONE.plus("--no-phase", "--max-depth", "5"), True),
    "targets": (ALONE, ALONE.plus("--targets", "targets.bed"), True),
    "gvcf on": (ALONE, ALONE.plus("--gvcf"), True),
    "gvcf off": (ALONE.plus("--gvcf"), ALONE, True),
    "aligner options": (ALONE, ALONE.plus("--aligner-args", "-B 6"), False),
    "duplicates": (ALONE, ALONE.plus("--no-markdup"), False),
    "recalibration on": (ALONE, RECALIBRATED, False),
    "recalibration off": (RECALIBRATED, ALONE, False),
    "reference": (ALONE, replace(ALONE, reference="longer.fa"), False),
    "format": (ALONE, ALONE.plus("--cram"), False),
    "caller after recalibration": (_by_bcftools(RECALIBRATED), RECALIBRATED.plus("--gvcf"), True),
    "targets under recalibration": (RECALIBRATED, RECALIBRATED.plus("--targets", "targets.bed"), False),
    "caller on a binned CRAM": (_by_bcftools(BINNED_CRAM), BINNED_CRAM.plus("--gvcf"), True),
}


def lay_out(trio, folder):
    for name in "ref.fa", "targets.bed", "truth.vcf.gz":
        shutil.copyfile(trio / name, folder / name)
    (folder / "longer.fa").write_text(f">first\n{'ACCGT' * 20}\n{(trio / 'ref.fa').read_text()}")
    for member, mate in ((member, mate) for member in ("son", "father") for mate in (1, 2)):
        lines = gzip.decompress((trio / f"{member}_{mate}.fq.gz").read_bytes()).splitlines(keepends=True)
        for lane in range(3):
            start = 4 * _PAIRS_PER_LANE * lane
            (folder / f"{member}{lane}_{mate}.fq").write_bytes(
                b"".join(lines[start : start + 4 * _PAIRS_PER_LANE])
            )
    for mate in 1, 2:
        lines = (folder / f"son0_{mate}.fq").read_bytes().splitlines(keepends=True)
        lines[-3] = lines[-3].replace(b"A", b"C", 1)
        (folder / f"edited_{mate}.fq").write_bytes(b"".join(lines))


class Project:
    def __init__(self, folder):
        self.folder, self._fresh = folder, {}

    def words(self, plan, out):
        rows = (f"{sample},{lane}_1.fq,{lane}_2.fq\n" for sample, lane in plan.lanes)
        (self.folder / "sheet.csv").write_text("sample,fastq_1,fastq_2\n" + "".join(rows))
        cuts = ["--chunk-bases", "150k", "--region-size", "10k", "--threads", "1"]
        return ["run", "-r", plan.reference, "--samples", "sheet.csv", *cuts, *plan.options, "-o", str(out)]

    def run(self, plan, out, *more, status=0):
        return mpiseq(*self.words(plan, out), *more, cwd=self.folder, status=status).stderr

    def fresh(self, plan):
        """The OUT of a job that was never anything else, which is only to be read."""
        if plan not in self._fresh:
            self.run(plan, out := self.folder / f"fresh-{len(self._fresh)}")
            self._fresh[plan] = out
        return self._fresh[plan]

    def copy(self, plan, out):
        return shutil.copytree(self.fresh(plan), out)

    def kill(self, plan, out, moment, *more):
        """Returns None if the job was killed, or else all its moments."""
        command = [sys.executable, "-m", "tests.helpers.dying", *self.words(plan, out), *more]
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=environment(DIE_AT=str(moment)),
            capture_output=True,
            timeout=TIMEOUT,
        )
        assert done.returncode in (0, -9), done.stderr
        return None if done.returncode else (out / "logs" / "moments").read_text().splitlines()

    def contents(self, out, sample):
        """Of each file but the indexes. A sorted file is read through its index, if it has one."""
        return {path.name: self._content(path) for path in files_of(out, sample) if not _is_index(path)}

    def _content(self, path):
        indexes = list(path.parent.glob(f"{path.name}.*"))
        if path.suffix in (".bam", ".cram"):
            with pysam.AlignmentFile(path, reference_filename=str(self.folder / "longer.fa")) as file:
                placed = [read.to_string() for read in file.fetch(until_eof=True) if read.reference_id >= 0]
                assert not indexes or [read.to_string() for read in file.fetch()] == placed
                return placed, file.header.to_dict()["RG"]
        if path.suffix != ".gz":
            return path.read_text()
        lines = gzip.decompress(path.read_bytes()).decode().splitlines()
        if indexes:
            with pysam.TabixFile(str(path)) as file:
                assert list(file.fetch()) == [line for line in lines if not line.startswith("#")]
        return lines

    def assert_is_fresh(self, plan, out, unnamed=()):
        """A sample that is not named may have left unfinished work."""
        fresh = self.fresh(plan)
        for sample in plan.samples:
            assert [path.name for path in files_of(out, sample)] == [
                path.name for path in files_of(fresh, sample)
            ]
            assert self.contents(out, sample) == self.contents(fresh, sample)
            assert run_json(out)["samples"][sample] == run_json(fresh)["samples"][sample]
            ours, theirs = (Ledger(at / FILE_NAME).finished(sample).get("notes") for at in (out, fresh))
            assert theirs in (
                None,
                ours,
            )  # Few reads seldom show in the calls what the library was taken to be.
        assert unnamed or not [*out.glob(".*"), *out.glob("work/*")]

    def assert_is_old_or_new(self, before, after, out):
        """Each file is whole, and none has gone before all the new ones are there."""
        for sample in before.samples:
            old, new, found = (
                self.contents(at, sample) for at in (self.fresh(before), self.fresh(after), out)
            )
            assert all(content in (old.get(name), new.get(name)) for name, content in found.items())
            assert old.keys() <= found.keys() or new.items() <= found.items()


def files_of(out, sample):
    return sorted(out.glob(f"{sample}.*"))


def stamps(paths):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def _is_index(path):
    return path.suffix in (".bai", ".crai", ".tbi")
