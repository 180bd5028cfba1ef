import gzip
import pickle
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pysam
import pytest

from mpiseq.formats.bam import sam
from mpiseq.formats.cram import CRAM_EOF, cram_header, cram_index
from mpiseq.pipelines.reads.encodings import RecordOptions, record_encoding
from mpiseq.tools import cram_pieces, htslib
from mpiseq.tools.cram_pieces import write_cram_piece
from tests.helpers import support
from tests.helpers.calling import random_bases, reference_of
from tests.helpers.jobs import picard
from tests.helpers.support import pack, require


@pytest.fixture(autouse=True)
def no_reference_server(monkeypatch, tmp_path):
    monkeypatch.setenv("REF_PATH", str(tmp_path))


def write_cram(path, text, reference, records, cuts):
    def piece(edges):
        start, stop = edges
        middle = (start + stop) // 2
        data = bytearray()
        batches = [records.slice(start, middle), records.slice(middle, stop)]
        index, count = write_cram_piece(batches, data.extend, text, reference, path.parent)
        assert count == stop - start
        return data, index

    with ThreadPoolExecutor(2) as pool:
        pieces = list(pool.map(piece, pairwise([0, *cuts, len(records)])))
    header = cram_header(text, reference)
    path.write_bytes(b"".join([header, *(data for data, _ in pieces), CRAM_EOF]))
    path.with_suffix(".cram.crai").write_bytes(cram_index(len(header), (index for _, index in pieces)))
    return path


def samtools_view(path, fasta, *region):
    """CRAM does not keep the order of tags."""
    command = [require("samtools"), "view", "-T", fasta, path, *region]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    return [fields_of(line) for line in done.stdout.splitlines()]


def fields_of(line):
    fields = line.split("\t")
    return fields[:11], sorted(fields[11:])


def test_pieces_of_real_reads_read_back_equal(data, tmp_path):
    fasta, bam = data / "na12878-lanes/ref.fa", data / "na12878-lanes/steps/markdup.bam"
    reference = reference_of(fasta)
    with pysam.AlignmentFile(bam) as file:
        segments = list(file)
        records = pack(file.header, segments)
        groups = [line for line in str(file.header).splitlines() if line.startswith("@RG")]
    text = sam.header_text(reference.contigs, groups)
    cuts = [0, 1, 500, 500, 12_000]
    cram = write_cram(tmp_path / "a.cram", text, reference, records, cuts)

    expected = [fields_of(segment.to_string()) for segment in segments]
    assert samtools_view(cram, fasta) == expected
    name = reference.contigs[0].name
    with pysam.AlignmentFile(cram, reference_filename=str(fasta)) as file:
        assert str(file.header) == text
        assert [fields_of(segment.to_string()) for segment in file] == expected
    for place in (1, 500, 12_000):
        start = segments[place].reference_start
        overlapping = [
            fields
            for fields, s in zip(expected, segments, strict=True)
            if s.reference_id == 0 and s.reference_start <= start < (s.reference_end or s.reference_start + 1)
        ]
        assert samtools_view(cram, fasta, f"{name}:{start + 1}-{start + 1}") == overlapping != []
    everything = ["-RECORDS_ONLY", "true", "-ALIGNMENT_STATUS", "All", "-PF_STATUS", "All"]
    assert picard("ViewSam", "-I", cram, "-R", fasta, *everything).count("\tRG:Z:") == len(segments)

    (tmp_path / "odd: 100%s").mkdir()
    again = write_cram(tmp_path / "odd: 100%s/b.cram", text, reference, records, cuts)
    assert again.read_bytes() == cram.read_bytes()
    assert again.with_suffix(".cram.crai").read_bytes() == cram.with_suffix(".cram.crai").read_bytes()


def test_ambiguous_and_identical_contigs_and_unplaced_reads(tmp_path):
    fasta = tmp_path / "ref.fa"
    fasta.write_text(">a\nACGTRYacgtNNACGTACGT\n>b\nACGTRYACGTNNACGTACGT\n>c\nGGGGCCCC\n")
    reference = reference_of(fasta)
    text = sam.header_text(reference.contigs, [])
    lines = [
        "p 73 a 3 60 6M = 3 0 GTACAC IIIIII MD:Z:2R0Y2 NM:i:2",
        "p 133 a 3 0 * = 3 0 TTTT IIII",
        "q 0 b 13 60 2S8M * 0 0 TTACGTACGT IIIIIIIIII MD:Z:8 NM:i:0",
        "r 16 c 5 60 4M * 0 0 CCCC IIII MD:Z:4 NM:i:0",
        "u 4 * 0 0 * * 0 0 ACGT IIII",
    ]
    records = support.sam(pysam.AlignmentHeader.from_text(text), *lines)
    expected = [fields_of(line.replace(" ", "\t")) for line in lines]
    for cuts in ([], [4]):
        cram = write_cram(tmp_path / "a.cram", text, reference, records, cuts)
        assert samtools_view(cram, fasta) == expected
        assert samtools_view(cram, fasta, "b") == expected[2:3]
        assert samtools_view(cram, fasta, "*") == expected[4:]


def test_pieces_among_many_contigs_take_the_header_once(tmp_path, monkeypatch):
    rng = random.Random(1)
    fasta = tmp_path / "ref.fa"
    fasta.write_text("".join(f">s{number}\n{random_bases(number, 60)}\n" for number in range(500)))
    reference = reference_of(fasta)
    text = sam.header_text(reference.contigs, [])
    places = sorted((rng.randrange(100, 500), rng.randrange(1, 50)) for _ in range(600))
    lines = [f"r 65 s{contig} {start} 60 4M s{rng.randrange(99)} 5 0 ACGT IIII" for contig, start in places]
    records = support.sam(pysam.AlignmentHeader.from_text(text), *lines, "u 4 * 0 0 * * 0 0 ACGT IIII")
    sent = []

    def run_in_child(*arguments):
        sent.append(len(pickle.dumps(arguments)))
        return htslib.run_in_child(*arguments)

    monkeypatch.setattr(cram_pieces, "run_in_child", run_in_child)
    cram = write_cram(tmp_path / "a.cram", text, reference, records, range(60, 600, 60))
    assert sum(size > len(text) for size in sent) <= 2  # Once for each thread.
    assert [fields[:11] for fields, _ in samtools_view(cram, fasta)][:-1] == [line.split() for line in lines]
    subprocess.run([require("samtools"), "index", cram, tmp_path / "expected"], check=True)
    expected, found = (
        gzip.decompress((tmp_path / name).read_bytes()) for name in ("expected", "a.cram.crai")
    )
    assert found == expected

    encoding, parts = record_encoding(reference, RecordOptions(format="sam"), tmp_path), []
    encoding._encode(
        [records.slice(0, 7), records.slice(7, 600), records.slice(600, 601)], parts.append, text
    )
    assert b"".join(parts) == sam.format_sam(reference.contigs, records)
