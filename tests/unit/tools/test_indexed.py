"""Scanning a sorted file by its index, and reading regions by what the scan noted."""

import os
import random
import shutil

import numpy as np
import pysam
import pytest

from mpiseq.errors import InputError
from mpiseq.formats.bam.records import Records, position_key
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.sheet.alignment_sheet import AlignedSample, read_alignment_sheet
from mpiseq.tools.indexed import fetching, files
from mpiseq.tools.indexed.files import IndexedFile
from mpiseq.tools.indexed.scanning import Contents, PartScan, check_seams
from mpiseq.tools.ingesting.alignment_ranges import range_reader
from mpiseq.tools.ingesting.alignments import inspect_alignments, join_templates
from mpiseq.tools.regions import GenomeBins
from mpiseq.tools.sorting import Sorter

CONTIGS = [Contig("a", 200_000), Contig("b", 100_000)]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(files, "_BAM_STRETCH_BYTES", 40_000)
    monkeypatch.setattr(files, "_FEWEST_BYTES_PER_PART", 80_000)


def write_bam(path, order="coordinate", rearrange=list, seed=1):
    """Its contigs are not in the reference's order. A pile spans several stretches, and mates there tie."""
    rng, text = random.Random(seed), f"@HD\tVN:1.6\tSO:{order}\n@SQ\tSN:b\tLN:100000\n@SQ\tSN:a\tLN:200000\n"
    places = sorted([(rng.randrange(2), rng.randrange(99_000)) for _ in range(1500)] + [(1, 50_000)] * 800)
    header = pysam.AlignmentHeader.from_text(text)
    with pysam.AlignmentFile(path, "wb", header=header) as bam:
        for number, (contig, at) in enumerate(rearrange([*places, *[(2, -1)] * 50])):
            bases, flag = (
                "".join(rng.choices("ACGT", k=150)),
                4 if at < 0 else 65 + 64 * (number // 400 % 2 == 0),
            )
            line = f"r{number % 400} {flag} {'ba*'[contig]} {at + 1} 9 {'*' if at < 0 else '150M'} * 0 0 {bases} *"
            bam.write(pysam.AlignedSegment.fromstring(line.replace(" ", "\t"), header))
    return path


@pytest.fixture(scope="module")
def sorted_bam(tmp_path_factory):
    path = write_bam(tmp_path_factory.mktemp("indexed") / "in.bam")
    pysam.index(str(path))
    return path


@pytest.fixture
def bam(sorted_bam, tmp_path):
    shutil.copytree(sorted_bam.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / sorted_bam.name


def scan(path):
    file = IndexedFile.of(inspect_alignments(path, CONTIGS, None))
    reader = range_reader(file.source, path, path.parent)
    scans = [PartScan(file, reader, part, GenomeBins(CONTIGS)) for part in file.parts(reader)]
    records = Records.concatenate([batch for one in scans for batch in one])
    check_seams(file, [one.edges for one in scans])
    return file.source, reader, scans, records


@pytest.mark.parametrize("index", ["in.bam.bai", "in.bai", "in.bam.csi"])
def test_a_region_has_the_records_and_the_order_of_ingesting(index, bam):
    bam.with_name("in.bam.bai").unlink()
    pysam.index(*["-m", "10"] * index.endswith("csi"), str(bam), str(bam.with_name(index)))
    os.utime(bam.with_name(index), (0, 0))
    source, reader, scans, records = scan(bam)
    assert len(scans) > 1 and len(records) == 2350
    table = Contents.joined(Contents.from_bytes(one.contents.to_bytes()) for one in scans).stretches

    keys = position_key(0, 40_000), position_key(1, 5000)
    stretches, sorter = fetching.stretches_between(table, *keys), Sorter(1 << 30, bam.parent)
    assert len(stretches) < len(table) - 2
    for batch in fetching.tied_by_name(
        fetching.records_between(source, reader, Reference(bam, CONTIGS), stretches, *keys)
    ):
        sorter.add(batch)
    sorter.finish()
    joined = join_templates(records, records.name_hashes()).records
    order = np.argsort(joined.sort_keys(), kind="stable")
    expected = joined.take(
        order[slice(*np.searchsorted(joined.sort_keys()[order], np.array(keys, np.uint64)))]
    )
    assert (
        b"".join(batch.records.data.tobytes() for batch in sorter.between(*keys)) == expected.data.tobytes()
    )


def _swap(places):
    places[700], places[701] = places[701], places[700]
    return places


def _cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda bam: bam.with_name("in.bam.bai").unlink(), "in.bam has no index"),
        (lambda bam: _cut(bam.with_name("in.bam.bai"), 100), "in.bam.bai: it is cut short"),
        (lambda bam: _cut(bam, -1000), "in.bam is cut short"),
        (lambda bam: write_bam(bam, seed=2), "in.bam.bai is stale"),
        (lambda bam: write_bam(bam, "queryname"), "not sorted by coordinate: its header says SO:queryname"),
    ],
)
def test_what_is_refused(harm, message, bam):
    harm(bam)
    with pytest.raises(InputError, match=message):
        scan(bam)


def test_records_out_of_order_are_found_whatever_the_index_says(bam, monkeypatch):
    chunks = files.bam_chunks(bam.with_name("in.bam.bai").read_bytes())
    monkeypatch.setattr(IndexedFile, "_checked_chunks", lambda *_: chunks._replace(starts=chunks.starts[:0]))
    with pytest.raises(InputError, match="not sorted by coordinate: the read 'r301'"):
        scan(write_bam(bam, rearrange=_swap))


def test_the_index_of_another_cram_is_stale(data, tmp_path):
    folder, cram = data / "ceu-denovo", tmp_path / "in.cram"
    reference = shutil.copyfile(folder / "ref.fa", tmp_path / "ref.fa")

    def parts_of(bam):
        pysam.view("-C", "-T", str(reference), "-o", str(cram), str(folder / bam), catch_stdout=False)
        if not cram.with_suffix(".cram.crai").exists():
            pysam.index(str(cram))
        source = inspect_alignments(cram, None, None)
        return IndexedFile.of(source).parts(range_reader(source, reference, tmp_path))

    assert len(parts_of("NA12878.bam")) == 1
    with pytest.raises(InputError, match="crai is stale"):
        parts_of("NA12891.bam")


def test_a_sheet_of_sarek(tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text(
        "patient,sex,status,sample,cram,crai\np,male,1,a,a.cram,i/a.crai\n"
    )
    assert read_alignment_sheet(sheet) == [
        AlignedSample(tmp_path / "a.cram", "a", tmp_path / "i/a.crai", "XY", True, "p")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,bam\na,1.bam\na,2.bam\n", "line 3: the sample 'a' is repeated from line 2"),
        ("sample,bam\n#a,1.bam\n", "may be a name or mark a note"),
        ("sample,bam,cram\na,1.bam,1.cram\n", "both a bam and a cram"),
        ("sample,fastq_1\na,1.fq\n", "is for `mpiseq run`"),
    ],
)
def test_a_sheet_is_refused(text, message, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_alignment_sheet(sheet)
