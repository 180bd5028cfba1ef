"""The header of a job whose reference has a `.alt` file."""

import subprocess

import pysam
import pytest

from tests.helpers.jobs import mpiseq, reads_of
from tests.helpers.support import require


@pytest.mark.parametrize(("suffix", "options"), [("bam", ["-n", 2]), ("cram", ["--cram", "--unsorted"])])
def test_the_contigs_that_bwa_marks_as_alt_are_marked(small, tmp_path, suffix, options):
    fasta = tmp_path / "ref.fa"
    fasta.write_text((small / "ref.fa").read_text() + ">HLA-A*01:01\nACGTTGCAAC\n>last\nGGATCCATGA\n")
    (tmp_path / "ref.fa.alt").write_bytes(b"@SQ\tSN:chr2\nscaffold1\t0\tchr1\nHLA-A*01:01\r\nabsent\nlast")
    subprocess.run([require("bwa"), "index", fasta], check=True, capture_output=True)
    said = subprocess.run(["bwa", "mem", fasta, "/dev/null"], check=True, capture_output=True, text=True)
    expected = pysam.AlignmentHeader.from_text(said.stdout)["SQ"]
    assert [contig["SN"] for contig in expected if "AH" in contig] == ["scaffold1", "HLA-A*01:01"]

    mpiseq("align", *reads_of(small, fasta), *options, "-o", tmp_path / "out")
    with pysam.AlignmentFile(tmp_path / "out" / f"S.{suffix}", reference_filename=str(fasta)) as found:
        assert [{k: v for k, v in contig.items() if k != "M5"} for contig in found.header["SQ"]] == expected
        assert sum(not record.is_supplementary for record in found) == 10_000
