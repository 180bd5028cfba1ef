"""Real reads from real compressors, at all their levels, through the shared reader."""

import gzip
import subprocess

import pytest

from tests.helpers.spans import Ranks, lane_of, serial_chunks
from tests.helpers.support import require

COMMANDS = {
    "gzip": [[f"-{level}"] for level in range(1, 10)],
    "pigz": [*(["-b", "64", f"-{level}"] for level in range(10)), ["--independent"], ["--rsyncable"]],
    "igzip": [*([f"-{level}"] for level in range(4)), ["-T", "2"]],  # ISA-L has no further levels.
    "bgzip": [["-l", str(level)] for level in range(10)],
}


@pytest.fixture(scope="module")
def text(data):
    with gzip.open(data / "na12878-wgs" / "reads_1.fq.gz") as file:
        return b"".join(file.readline() for _ in range(4 * 8000))


def compressed(program, options, text):
    return subprocess.run(
        [require(program), "-c", *options], input=text, capture_output=True, check=True
    ).stdout


def read_shared(content, text, folder):
    expected = serial_chunks(lane_of(folder, text), 20_000)
    ranks = Ranks(len(content) // 7)
    assert ranks.chunks(lane_of(folder, content), 20_000) == expected
    assert not ranks.has_fallen_back
    return ranks


@pytest.mark.parametrize("program", COMMANDS)
def test_every_level_gives_the_plain_files_chunks(program, text, tmp_path):
    if program != "igzip":  # The others are slow, and their blocks are small.
        text = b"".join(text.splitlines(keepends=True)[: 4 * 2000])
    spans = [
        read_shared(compressed(program, options, text), text, tmp_path).spans for options in COMMANDS[program]
    ]
    assert sum(spans) > len(spans)


def test_so_do_files_of_all_of_them_end_to_end(text, tmp_path):
    commands = [(program, options) for program, levels in COMMANDS.items() for options in levels]
    size = len(text) // len(commands) + 1
    parts = [compressed(*command, text[at * size :][:size]) for at, command in enumerate(commands)]
    assert read_shared(b"".join(parts), text, tmp_path).spans >= 7
