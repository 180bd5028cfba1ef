"""Calls that are refused as they are read."""

import pytest

from mpiseq.cli import parse_arguments
from mpiseq.errors import UsageError


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--memory 256", "give a unit"),
        ("--threads 0", "--threads"),
        ("--chunk-bases many", "number of bases"),
        ("--sample a/b", "without a slash"),
        ("--interleaved", "not allowed with"),
    ],
)
def test_wrong_calls(options, expected):
    with pytest.raises(UsageError, match=expected):
        parse_arguments(f"run -r ref.fa -1 1.fq -2 2.fq -o out {options}".split())
