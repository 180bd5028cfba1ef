"""Comparing statistics with those of samtools and bcftools."""

import subprocess

import pytest

from tests.helpers.support import require


def tool(program, *arguments):
    command = [require(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def rows(text, tag):
    return [line.split("\t")[1:] for line in text.splitlines() if line.startswith(f"{tag}\t")]


def assert_as_samtools(ours, theirs):
    mine, expected = ({row[0]: float(row[1]) for row in rows(text, "SN")} for text in (ours, theirs))
    assert len(mine) == 31
    assert mine.pop("error rate:") == pytest.approx(expected["error rate:"], rel=1e-5)
    assert mine == {key: expected[key] for key in mine}
    assert [row for row in rows(ours, "IS") if row[1] != "0"] == [
        r for r in rows(theirs, "IS") if r[1] != "0"
    ]


def assert_as_bcftools(ours, theirs):
    for tag in ("SN", "TSTV", "ST"):
        assert rows(ours, tag) == rows(theirs, tag) != []
    assert rows(ours, "IDD") == [row[:3] for row in rows(theirs, "IDD")]
