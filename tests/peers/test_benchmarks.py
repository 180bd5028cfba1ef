"""The rivals of the timed benchmarks, on a workload too small to time."""

import shutil

import pysam
import pytest

from benchmarks import history, standard
from benchmarks.hand import PICARD
from benchmarks.measuring import check_indexes, check_reads
from mpiseq.errors import ToolError
from tests.helpers import benchmarking as fixtures
from tests.helpers.benchmarking import rows_of
from tests.helpers.support import require

source, this_checkout = fixtures.source, fixtures.this_checkout


RIVALS = ["hand", "picard", "hadoop", "spark"]


@pytest.fixture(scope="module")
def compared(source, tmp_path_factory):
    """The work folder after a comparison of the rivals, with reads from two contigs."""
    for program in "bwa", "samtools", "bcftools", "freebayes", PICARD, "javac":
        require(program)
    pytest.importorskip("pyspark")
    work = tmp_path_factory.mktemp("benchmark") / "my work"
    options = ["--span", "40000", "--repeats", "1", "--only", *RIVALS]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")  # The frameworks choose their collector.
        assert standard.main(["--reference", str(source), "--work", str(work), *options]) == 0
    return work


def test_every_rival_finds_the_planted_variants_and_the_table_can_be_shown_again(compared, capsys):
    assert standard.main(["--work", str(compared), "--show"]) == 0
    rows = rows_of(capsys.readouterr().out)
    assert [row["contender"] for row in rows] == RIVALS
    for row in rows:
        assert float(row["SNP F1"]) > 0.95
        assert float(row["indel F1"]) > 0.7
        assert 5 < float(row["duplicates"].rstrip("%")) < 10
        assert (row["split s"] != "-") == (row["contender"] in ("hadoop", "spark"))
    assert history.latest_file(compared, "standard").with_suffix(".png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("framework", ["hadoop", "spark"])
def test_the_frameworks_regions_leave_no_seam(compared, framework):
    def results(name):
        out = compared / "results" / name
        with pysam.AlignmentFile(out / "S.bam") as bam, pysam.VariantFile(out / "S.vcf.gz") as vcf:
            reads = sorted((read.query_name, read.flag & ~2, read.reference_start) for read in bam)
            return reads, [(call.contig, call.pos, call.alleles, call.samples[0]["GT"]) for call in vcf]

    assert results(framework) == results("hand")


@pytest.mark.parametrize(
    ("temporary", "final"),
    [("hadoop/part0.padded.bam", "hadoop/part0.bam"), ("picard/sorted.bam", "picard/S.bam")],
)
def test_the_rivals_compress_their_reads_only_once(compared, temporary, final):
    assert (compared / "results" / temporary).stat().st_size > 2 * (
        compared / "results" / final
    ).stat().st_size


def test_a_lost_read_a_missing_index_and_disorder_are_noticed(compared, tmp_path):
    out = shutil.copytree(compared / "results" / "hand", tmp_path / "out")
    with pysam.AlignmentFile(out / "S.bam") as bam:
        header, reads = bam.header, list(bam)
    pairs = sum(not read.flag & 0x900 for read in reads) // 2
    assert 0.05 < check_reads(out / "S.bam", pairs) < 0.1
    check_indexes(out)

    with pysam.AlignmentFile(out / "S.bam", "wb", header=header) as bam:
        for read in reversed(reads[1:]):
            bam.write(read)
    with pytest.raises(ToolError, match=f"the input has {pairs:,} pairs"):
        check_reads(out / "S.bam", pairs)
    with pytest.raises(ToolError, match="not sorted"):
        check_indexes(out)
    (out / "S.vcf.gz.csi").unlink()
    with pytest.raises(ToolError, match="no index"):
        check_indexes(out)
