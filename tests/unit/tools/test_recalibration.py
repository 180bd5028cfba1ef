"""Recalibration against the results of GATK and elPrep on real reads."""

import functools
import gzip
from collections import defaultdict

import numpy as np
import pysam
import pytest

from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.tools.recalibration import Counter, Counts, Recalibrator, Table
from mpiseq.tools.recalibration.gatk_report import read_report
from mpiseq.tools.recalibration.model import quantize
from tests.helpers.calling import load, open_reference
from tests.helpers.recalibrating import mismatch_rows
from tests.helpers.support import unpack

SETS = ["na12878-small", "na12878-lanes", "na12878-wgs"]


def header_of(bam):
    with pysam.AlignmentFile(bam) as file:
        return file.header


def read_groups_of(bam):
    return [ReadGroup.of(**fields) for fields in header_of(bam)["RG"]]


def known_sites(reference, *vcfs):
    spans = defaultdict(list)
    for vcf in vcfs:
        with (gzip.open if vcf.suffix == ".gz" else open)(vcf, "rt") as file:
            for contig, position, _, bases, *_ in (line.split("\t") for line in file if line[0] != "#"):
                spans[contig].append((int(position) - 1, int(position) - 1 + len(bases)))

    def known(interval):
        starts, ends = np.array(sorted(spans[reference.contigs[interval.contig].name])).reshape(-1, 2).T
        overlap = (starts < interval.end) & (ends > interval.start)
        return starts[overlap], ends[overlap]

    return known


def count(bam, fasta, *vcfs, batch=4000):
    reference, records = open_reference(fasta), load(bam)
    counter = Counter(reference, read_groups_of(bam), known_sites(reference, *vcfs))
    for start in range(0, len(records), batch):
        counter.add(records.slice(start, start + batch))
    return counter.counts()


def share_of_equal_qualities(records, bam):
    def qualities(reads):
        reads = sorted(reads, key=lambda read: (read.query_name, read.flag, read.reference_start))
        return np.frombuffer(b"".join(read.query_qualities for read in reads), np.uint8)

    with pysam.AlignmentFile(bam) as file:
        ours, theirs = qualities(unpack(file.header, records)), qualities(file)
    print(f"{bam}: {np.sum(ours == theirs)} of {len(theirs)} qualities are equal")
    return np.mean(ours == theirs)


@pytest.fixture(scope="module")
def recalibrated(real_set, tmp_path_factory):
    """Gives a set's steps/ folder, its report as a file, and its recalibrated records."""

    @functools.cache
    def run(name):
        folder = real_set(name)
        bam = folder / "steps/markdup.bam"
        groups = read_groups_of(bam)
        table = Table.from_counts(count(bam, folder / "ref.fa", folder / "known.vcf.gz"), groups)
        report = tmp_path_factory.mktemp("report") / "recal.txt"
        report.write_text(table.report())
        return bam.parent, report, Recalibrator(table, groups).apply(load(bam))

    return run


@pytest.mark.parametrize("name", SETS)
def test_table_equals_elpreps(recalibrated, name):
    steps, report, _ = recalibrated(name)
    columns = "Observations", "Errors", "EstimatedQReported", "EmpiricalQuality"
    assert mismatch_rows(report, *columns) == mismatch_rows(steps / "recal.table.gz", *columns)
    assert read_report(report)["Quantized"] == read_report(steps / "recal.table.gz")["Quantized"]


@pytest.mark.parametrize("name", SETS)
def test_qualities_equal_elpreps(recalibrated, name):
    steps, _, records = recalibrated(name)
    assert share_of_equal_qualities(records, steps / "recal.bam") >= 0.9999


@pytest.mark.parametrize(
    ("bins", "expected"), [((), "expected.bam"), ((10, 20, 30), "expected.static-10-20-30.bam")]
)
def test_applying_gatks_table_gives_gatks_qualities(data, bins, expected):
    folder = data / "gatk-bqsr/apply"
    table = Table.parse(folder / "recal.table.gz")
    groups = [
        group for group in read_groups_of(folder / "input.bam") if not table.missing_read_groups([group])
    ]
    records = Recalibrator(table, groups, bins).apply(load(folder / "input.bam"))
    assert share_of_equal_qualities(records, folder / expected) >= 0.9999


@pytest.mark.parametrize(
    ("vcfs", "expected"),
    [(["known.vcf"], "expected.table.gz"), (["known.vcf", "known2.vcf"], "expected.known2.table.gz")],
)
def test_observations_equal_gatks(data, tmp_path, vcfs, expected):
    folder = data / "gatk-bqsr/chr17"
    (tmp_path / "ref.fa").write_bytes(gzip.decompress((folder / "ref.fa.gz").read_bytes()))
    counts = count(folder / "input.bam", tmp_path / "ref.fa", *(folder / vcf for vcf in vcfs))
    report = tmp_path / "recal.txt"
    report.write_text(Table.from_counts(counts, read_groups_of(folder / "input.bam")).report())
    assert mismatch_rows(report, "Observations") == mismatch_rows(folder / expected, "Observations")


def test_quantization_equals_gatks(data):
    table = read_report(data / "gatk-bqsr/chr17/expected.table.gz")["Quantized"]
    assert quantize(list(map(int, table["Count"])), 16) == list(map(int, table["QuantizedScore"]))


def test_report_is_laid_out_as_elpreps(recalibrated):
    steps, report, _ = recalibrated("na12878-small")
    assert report.read_bytes() == gzip.decompress((steps / "recal.table.gz").read_bytes())


def test_report_gives_the_qualities_of_the_run_that_wrote_it(recalibrated):
    steps, report, records = recalibrated("na12878-lanes")
    table = Table.parse(report)
    again = Recalibrator(table, read_groups_of(steps / "markdup.bam")).apply(load(steps / "markdup.bam"))
    assert np.array_equal(again.data, records.data)
    assert table.report() == report.read_text()


def test_counts_do_not_depend_on_batches_and_are_small(real_set):
    folder = real_set("na12878-lanes")
    inputs = folder / "steps/markdup.bam", folder / "ref.fa", folder / "known.vcf.gz"
    counts = count(*inputs, batch=10**6)
    assert counts == count(*inputs, batch=97) == Counts.from_bytes(counts.to_bytes())
    assert counts != Counts()
    assert len(counts.to_bytes()) < 200_000
