"""Text files as people save them, and large files in their place."""

import gzip
import os
import random
from pathlib import Path

import pytest

from mpiseq.engine.monitoring.progress import Progress
from mpiseq.errors import InputError
from mpiseq.formats.bed import read_bed
from mpiseq.formats.contigs import Contig
from mpiseq.formats.sheet.sample_sheet import read_sample_sheet
from mpiseq.formats.text import read_lines, stream_lines
from tests.helpers.bounds import MIB, peak_below, repeated

WORDS = ["Müller", "é", "José", "Øre", "Åsa", "5 µl", "4°C", "Straße", "S1", "a.fq", "€", "Œ", "señor", "É"]
FASTQ = b"@r\n" + b"ACGT" * 25 + b"\n+\n" + b"I" * 100 + b"\n"


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("cp1252", "")],
)
def test_short_texts_come_out_as_they_were_typed(encoding, mark, tmp_path):
    rng = random.Random(1)
    for _ in range(150):
        text = "\n".join(",".join(rng.choices(WORDS, k=rng.randint(1, 3))) for _ in range(rng.randint(1, 3)))
        content = (mark + text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))).encode(encoding)
        (tmp_path / "a").write_bytes(rng.choice([bytes, gzip.compress])(content))
        assert read_lines(tmp_path / "a") == text.splitlines(keepends=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_character_at_the_end_of_what_is_examined_is_kept_whole(encoding, tmp_path, monkeypatch):
    (tmp_path / "a").write_text("€🧬\n" * 99, encoding)
    for size in range(100, 108):
        monkeypatch.setattr("mpiseq.formats.text._SMALL_FILE", size)
        assert list(stream_lines(tmp_path / "a", 99, 999)) == ["€🧬\n"] * 99


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffsex,sample,fastq_1,note\nXY,José,1.fq,a\n".encode() + "XY,b,2.fq,café\n".encode("cp1252"),
        "sample,fastq_1\na,1.fq\n".encode("utf-16") + b"b,2.fq\n",
    ],
)
def test_bytes_that_contradict_the_mark_are_refused(content, tmp_path):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match="contradict its byte-order mark"):
        read_sample_sheet(tmp_path / "a", Progress(None))


def test_late_byte_of_another_encoding_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr("mpiseq.formats.text._SMALL_FILE", 100)
    (tmp_path / "a").write_bytes(b"row\n" * 99 + b"caf\xe9\n")
    with pytest.raises(InputError, match="starts as UTF-8 text, but goes on in another encoding"):
        list(stream_lines(tmp_path / "a"))


def test_pipe_and_empty_file(tmp_path, caplog):
    reading, writing = os.pipe()
    os.write(writing, b"M\xfcller\n")
    os.close(writing)
    assert read_lines(Path(f"/dev/fd/{reading}")) == ["Müller\n"]
    os.close(reading)
    (tmp_path / "a").touch()
    assert read_lines(tmp_path / "a") == []
    assert not caplog.records


@pytest.mark.parametrize(
    ("unit", "as_sheet", "as_bed"),
    [
        (FASTQ, "more than 1,000,000 lines or 32 MiB", "line 1"),
        (b"ACGT", "line 1 is longer than 1 MiB", "line 1 is longer than 1 MiB"),
        (b"PK\3\4\0\x81", "not plain text", "not plain text"),
    ],
    ids=["fastq", "one line", "binary"],
)
def test_large_file_of_another_kind_is_refused_in_little_memory(unit, as_sheet, as_bed, tmp_path):
    path = repeated(tmp_path / "big.gz", b"", unit, 1024)
    with pytest.raises(InputError, match=f"big.gz.*{as_sheet}"):
        read_sample_sheet(path, Progress(None))
    with peak_below(200 * MIB), pytest.raises(InputError, match=f"big.gz.*{as_bed}"):
        read_bed(path, [Contig("chr1", 99)])


def test_bed_may_be_larger_than_a_sheet(tmp_path):
    path = repeated(tmp_path / "a.gz", b"", b"chr1\t0\t5\t" + b"n" * 9999 + b"\n", 40, b"chr1\t7\t9\n")
    assert list(read_bed(path, [Contig("chr1", 99)])) == [(0, 0, 5), (0, 7, 9)]
