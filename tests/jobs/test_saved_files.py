"""Whole jobs on inputs as other programs save them."""

import pysam

from tests.helpers import jobs
from tests.helpers.jobs import error_of, mpiseq

QUICK = "--caller", "haplotype", "--threads", "1"
SITES = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\nchr1\t5\t.\tA\tC\t.\t.\t.\n"


def test_sheet_and_beds_from_windows_r_and_picard_give_the_clean_result(small, tmp_path):
    def run(name, files):
        for option, content in files.items():
            (tmp_path / f"{name}{option}").write_bytes(content)
        words = [word for option in files for word in (option, tmp_path / f"{name}{option}")]
        mpiseq("run", "-r", small / "ref.fa", *words, *QUICK, "-o", tmp_path / name)
        return jobs.result(tmp_path / name, "Müller")

    (tmp_path / "données").symlink_to(small)
    sheet = "sample,fastq_1,fastq_2\nMüller,données/reads_1.fq.gz,données/reads_2.fq.gz\n"
    clean = {
        "--samples": sheet.encode(),
        "--targets": b"chr1\t1200\t30000\nchr2\t0\t9000\n",
        "--exclude": b"chr1\t10200\t15300\n",
        "--ploidy-map": b"chr2\t0\t10000\t1\n",
    }
    saved = {
        "--samples": sheet.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        "--targets": b"@SQ\tSN:chr1\tLN:35000\nchr1\t1201\t30000\t+\ta\nchr2\t1\t9000\t+\tb\n",
        "--exclude": "Chrom\tStart\tEnd\r\nchr1\t10\u00a0200\t15 300\r\n".encode("utf-16"),
        "--ploidy-map": b'"chr" "start" "end" "ploidy"\n"1" "chr2" 0 1.0000e+04 1\n',
    }
    expected = run("clean", clean)
    assert run("saved", saved) == expected
    rows = [line.split("\t") for line in expected[1]]
    assert {(row[0], len(row[9].partition(":")[0])) for row in rows} == {("chr1", 3), ("chr2", 1)}
    assert not [row for row in rows if row[0] == "chr1" and 10_300 < int(row[1]) < 15_200]


def test_matches_written_as_equals_give_the_plain_result_and_bad_sites_spare_it(
    small, finished_run, tmp_path
):
    plain, equals, sites = finished_run(small) / "S.bam", tmp_path / "equals.bam", tmp_path / "sites.vcf"
    (tmp_path / "ref.fa").write_bytes((small / "ref.fa").read_bytes())
    equals.write_bytes(pysam.calmd("-e", "-b", "-Q", str(plain), str(tmp_path / "ref.fa")))
    assert "===" in jobs.records_of(equals)[0].query_sequence
    sites.write_text(SITES)
    command = "run", "-r", small / "ref.fa", "--known-sites", sites, "--threads", "1"

    def outcome(out):
        reads = [(read.query_sequence, read.query_qualities) for read in jobs.records_of(out / "S.bam")]
        return reads, jobs.variant_lines(out), (out / "S.recal.txt").read_text()

    for bam in plain, equals:
        mpiseq(*command, "--bam", bam, "-o", tmp_path / bam.stem)
    sites.write_text(SITES.replace("chr1", "2L"))
    assert "'2L', which is not" in error_of(*command, "--bam", equals, "-o", tmp_path / "equals", "--restart")
    assert outcome(tmp_path / "equals") == outcome(tmp_path / "S")
