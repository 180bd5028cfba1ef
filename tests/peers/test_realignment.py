"""Realignment against GATK 3's results on real reads, and Picard's validation."""

import shutil
import subprocess

import pysam
import pytest

from mpiseq.formats.bam.records import Records
from mpiseq.formats.bam.sam import parse_sam
from mpiseq.tools.realignment import RealignmentStats, realign
from tests.helpers.calling import load, open_reference
from tests.helpers.support import require, unpack

SETS = ["na12878-wgs", "na12878-lanes", "na12878-small"]


def realigned(records, fasta):
    batches = (records.slice(i, i + 3000) for i in range(0, len(records), 3000))
    return Records.concatenate(
        list(realign(batches, open_reference(fasta), lambda _: [], RealignmentStats()))
    )


def read_sam(path):
    with pysam.AlignmentFile(path) as file:
        return file.header, list(file)


def outcome(read):
    tags = [read.get_tag(name) if read.has_tag(name) else None for name in ("NM", "OC", "OP")]
    pair = read.next_reference_start, read.template_length
    return (
        read.query_name,
        read.flag,
        read.reference_start,
        read.cigarstring,
        read.mapping_quality,
        *pair,
        *tags,
    )


@pytest.fixture(scope="module")
def results(real_set):
    """The header and the realigned reads of each set."""
    results = {}
    for name in SETS:
        bam = real_set(name) / "steps/markdup.bam"
        with pysam.AlignmentFile(bam) as file:
            results[name] = file.header, unpack(file.header, realigned(load(bam), real_set(name) / "ref.fa"))
    return results


def test_artificial_reads_get_gatks_alignments(real_set):
    folder = real_set("gatk-realign-artificial")
    header, expected = read_sam(folder / "expected.sam")
    _, records = parse_sam((folder / "input.sam").read_bytes())
    reads = unpack(header, realigned(records, folder / "ref.fa"))
    assert [outcome(read)[:5] for read in reads] == [outcome(read)[:5] for read in expected]
    # GATK also repairs the mate fields of the pairs that it does not realign.
    moved = [[outcome(r) for r in side if r.query_name in ("read2", "read4")] for side in (reads, expected)]
    assert moved[0] == moved[1]


def test_real_reads_get_gatks_alignments(data, results):
    ours = {outcome(read) for _, reads in results.values() for read in reads if read.has_tag("OC")}
    gatks = {
        outcome(read) for name in SETS for read in read_sam(data / name / "steps/realign.changed.sam")[1]
    }
    others = {read[:2] for read in ours} - {read[:2] for read in gatks}
    print(f"{len(ours & gatks)} of GATK's {len(gatks)} reads agree, and {len(others)} others changed")
    assert len(gatks) == 136
    assert len(ours & gatks) >= 0.9 * len(gatks)
    assert len(others) <= 13


@pytest.mark.parametrize("name", SETS)
def test_picard_and_samtools_find_nothing_wrong(real_set, results, name, tmp_path):
    header, reads = results[name]
    bam, fasta = tmp_path / "realigned.bam", tmp_path / "ref.fa"
    shutil.copyfile(real_set(name) / "ref.fa", fasta)
    pysam.faidx(str(fasta))
    with pysam.AlignmentFile(bam, "wb0", header=header) as file:
        for read in reads:
            file.write(read)
    pysam.samtools.dict("-o", str(fasta.with_suffix(".dict")), str(fasta))
    command = [require("PicardCommandLine"), "ValidateSamFile", "-I", bam, "-R", fasta]
    picard = subprocess.run(command, capture_output=True, text=True)
    assert picard.returncode == 0 and "No errors found" in picard.stdout, picard.stdout + picard.stderr
    calmd = subprocess.run([require("samtools"), "calmd", "-u", bam, fasta], capture_output=True, check=True)
    assert b"different" not in calmd.stderr
