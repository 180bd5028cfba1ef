import gzip
import os
import random
import subprocess

import pysam
import pytest

from mpiseq.errors import InputError
from mpiseq.formats import fasta
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.fasta import read_fasta
from mpiseq.formats.fasta.reference import Reference
from tests.helpers.support import require

CLEAN = b">chr1\nACGTNRY\n>HLA-A*01:01:01:01\nGGCC\n"
RECORDS = [("chr1", b"ACGTNRY"), ("HLA-A*01:01:01:01", b"GGCC")]


def read(tmp_path, content, name="ref.fa"):
    (tmp_path / name).write_bytes(content)
    return list(read_fasta(tmp_path / name))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b" \n\n"),
        CLEAN.replace(b"CGTN", b"c\ngtn"),
        CLEAN.replace(b"chr1", "chr1\tMüller's <b>a > b".encode()),
        b"\n" + CLEAN,
        b"\xef\xbb\xbf" + CLEAN,
        gzip.compress(CLEAN, mtime=0),
        gzip.compress(CLEAN[:9], mtime=0) + gzip.compress(CLEAN[9:], mtime=0),
    ],
)
def test_ways_of_saving_give_the_clean_result(tmp_path, content):
    assert read(tmp_path, content) == RECORDS


def test_bgzip(tmp_path):
    with pysam.BGZFile(str(tmp_path / "ref.fa.gz"), "wb") as file:
        file.write(CLEAN)
    assert list(read_fasta(tmp_path / "ref.fa.gz")) == RECORDS


@pytest.mark.parametrize("seed", range(30))
def test_ragged_files_across_block_edges(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(fasta, "_BLOCK_BYTES", rng.randrange(4, 60))
    newline = rng.choice(["\n", "\r\n", "\n\n"])
    text, expected = "", []
    for number in range(rng.randrange(1, 20)):
        lines = [
            "".join(rng.choices("ACGTNacgtnRy", k=rng.randrange(1, 40))) for _ in range(rng.randrange(1, 5))
        ]
        text += newline.join([f">c{number}{rng.choice(['', ' a >b'])}", *lines, ""])
        expected.append((f"c{number}", "".join(lines).upper().encode()))
    assert read(tmp_path, text.encode()) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no sequence"),
        (b"@read\nACGT\n+\nIIII\n", "not a FASTA file"),
        (b"<!DOCTYPE html>\n", "not a FASTA file"),
        (b">a\nAC\n>a second\nGT\n", "two contigs are named 'a'"),
        (b">a\n>b\nGT\n", "'a' has no bases"),
        (b">a\nGT\n>b", "'b' has no bases"),
        (b">\nGT\n", "contig 1 is named ''"),
        (b">a\nGT\n>b,c\nGT\n", "contig 2 is named 'b,c'"),
        (b">*a\nGT\n", "do not allow"),
        (">é\nGT\n".encode(), "do not allow"),
        (b">a\nAC\nGT>b\nAC\n", "'>' at position 5. Start each"),
        (b">a\nMKVLE\n", "'L' at position 4. The reference must be DNA"),
        (b">a\nAC-GT\n", "'-' at position 3"),
        (b">a\nAC\0\0\0", r"'\\x00' at position 3"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(tmp_path, content)
    assert "ref.fa" in str(error.value)


def test_a_gzip_file_cut_or_damaged_anywhere_is_refused(tmp_path):
    content = gzip.compress(CLEAN)
    for at in range(10, len(content)):
        with pytest.raises(InputError, match="cut short or damaged"):
            read(tmp_path, content[:at], "ref.fa.gz")
        with pytest.raises(InputError):
            read(tmp_path, content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :], "ref.fa.gz")


def test_a_bgzip_file_cut_between_blocks_is_refused(tmp_path):
    with pysam.BGZFile(str(tmp_path / "whole.gz"), "wb") as file:
        file.write(b">a\n" + b"ACGT\n" * 30_000)
    content = (tmp_path / "whole.gz").read_bytes()
    first_block = int.from_bytes(content[16:18], "little") + 1
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path, content[:first_block], "ref.fa.gz")


def test_a_contig_too_long_for_bam_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(fasta, "MAX_CONTIG_LENGTH", 7)
    assert read(tmp_path, CLEAN) == RECORDS
    with pytest.raises(InputError, match="'chr1' is longer than"):
        read(tmp_path, CLEAN.replace(b"RY", b"RYA"))


def test_fetching_reads_no_more_of_the_disk_than_it_needs(tmp_path):
    path = tmp_path / "ref.fa"
    with path.open("wb") as file:
        file.write(b">a\n" + b"ACGT" * 1_000_000 + b"\n")
        file.flush()
        pysam.faidx(str(path))
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def cached_bytes():
        return int(subprocess.check_output([require("fincore"), "-bn", "--output=RES", path]))

    before, reference = cached_bytes(), Reference(path, [Contig("a", 4_000_000)])
    for start in range(1_000_000, 1_200_000, 10_000):
        assert reference.fetch(Interval(0, start, start + 10_000)) == b"ACGT" * 2_500
    assert cached_bytes() - before < 230_000
