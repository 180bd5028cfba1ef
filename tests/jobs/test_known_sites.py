"""Indexing known sites on real ranks."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from tests.helpers import jobs
from tests.helpers.known_sites import HEADER, bgzip, expected, random_rows, vcf
from tests.helpers.known_sites_program import WHOLE


def run(out, *paths, ranks=1):
    command = [*jobs.mpich(ranks), sys.executable, "-m", "tests.helpers.known_sites_program", out, *paths]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=jobs.TIMEOUT, env=jobs.environment()
    )


def test_ranks_index_every_kind_of_file_and_resume(tmp_path):
    def assert_finds_all(ranks):
        ended = run(tmp_path / "out", *paths, ranks=ranks)
        rows = [row for part in parts for row in part]
        assert json.loads(ended.stdout) == json.loads(json.dumps([expected(rows, at) for at in WHOLE]))
        assert "skipping 1 rows" in ended.stderr
        return Ledger(tmp_path / "out" / FILE_NAME).items()

    parts = [random_rows(seed, 2000) for seed in range(3)]
    paths = [tmp_path / name for name in ("plain", "gzip", "bgzip")]
    for path, save, rows in zip(paths, (bytes, gzip.compress, bgzip), parts, strict=True):
        path.write_bytes(save(vcf(rows) + b"patch_1\t5\t.\tA\tC\t.\t.\t.\n"))
    first = assert_finds_all(3)
    assert len(first) > 12
    parts[0] = random_rows(9, 10)
    paths[0].write_bytes(vcf(parts[0]))
    second = assert_finds_all(1)
    assert all(item in second for item in first)
    assert len(second) == len(first) + 2
    os.truncate(max((tmp_path / "out/work").glob("*/*"), key=os.path.getsize), 9000)
    assert_finds_all(2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER.encode() + b"NC_000067.7\t5\t.\tA\tC\t.\t.\t.\n", "'NC_000067.7', which is not among"),
        (vcf(random_rows(1, 2000)) + b"chr1\t5\n", "eight columns"),
        (gzip.compress(vcf(random_rows(1, 9000)))[:-99], "cut short"),
    ],
    ids=["no contig fits", "bad last row", "truncated gzip"],
)
def test_bad_file_ends_the_job(content, message, tmp_path):
    (tmp_path / "a").write_bytes(content)
    ended = run(tmp_path / "out", tmp_path / "a")
    assert (ended.returncode, ended.stdout, ended.stderr.count(message)) == (1, "", 1)
