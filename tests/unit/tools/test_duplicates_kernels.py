"""Signatures, routing and the judge on their own: read names, optical clusters and very large sets."""

import subprocess
import sys

import numpy as np
import pysam
import pytest

from mpiseq.errors import InputError
from mpiseq.formats.bam.records import Records
from mpiseq.tools import duplicates
from mpiseq.tools.duplicates import SIGNATURE, Counts, Judge, LibraryCounts, ReadGroupKey
from tests.helpers.support import sam

HEADER = pysam.AlignmentHeader.from_dict({"SQ": [{"SN": "a", "LN": 10_000}]})
GROUPS = [ReadGroupKey("g", 0)]


def sign_pairs(*names, flags=(99, 147)):
    lines = [
        f"{name} {flag} a {200 if flag & 16 else 100} 60 4M = 100 0 ACGT IIII RG:Z:g"
        for name in names
        for flag in flags
    ]
    templates = np.repeat(np.arange(len(names), dtype=np.uint32), len(flags))
    return duplicates.signatures(sam(HEADER, *lines), templates, GROUPS)


def copies(count, flags=(99, 147)):
    batch = np.repeat(sign_pairs("m:1:1101:5:5", flags=flags)[0], count)
    batch["template"] = np.arange(count)
    return batch


def decide(batch, distance=100):
    judge = Judge(distance)
    early = judge.add(batch)
    late, counts = judge.finish()
    return sorted([*early.tolist(), *late.tolist()]), counts.total()


@pytest.mark.parametrize(("umi", "duplicate"), [("", 0), ("_ACGT", 0), (":ACGT", 1), (":ACGT+TTGA", 1)])
def test_optical_duplicates_are_found_despite_a_umi(umi, duplicate):
    """Picard cannot read a name of 8 fields, so there file order breaks the tie, and not the place."""
    batch, examined = sign_pairs(f"m:7:cell:1:1101:950:900{umi}", f"m:7:cell:1:1101:900:900{umi}")
    found, counts = decide(batch)
    assert (found, counts.optical_duplicates) == ([duplicate], 1)
    assert examined.total().unlocated_templates == 0


def test_names_without_a_place_are_counted():
    names = ["SRR1.1", "a:b:c:d:e", "m:1:1101:5:", ":" * 254, "m:7:1:1101:5:5", "m:1:1101:5:5"]
    batch, examined = sign_pairs(*names)
    assert (examined.total().templates, examined.total().unlocated_templates) == (6, 5)
    assert decide(batch)[1] == LibraryCounts(pair_duplicates=5)


@pytest.mark.parametrize("distance", [0, 1, 100, 2500, 10**10])
def test_optical_clusters_are_the_connected_components(distance):
    rng = np.random.default_rng(distance)
    for corner in [-32768, -500, 32768] * 10:
        batch = copies(int(rng.integers(2, 120)))
        side = min(65536, int(rng.integers(1, 15)) * (distance + 1))
        for axis in "xy":
            batch[axis] = min(corner, 32768 - side) + rng.integers(side, size=len(batch))
        batch["tile"] = rng.integers(1, 3, len(batch))
        gaps = {name: abs(np.subtract.outer(*[batch[name].astype(int)] * 2)) for name in ("tile", "x", "y")}
        linked = (gaps["tile"] == 0) & (gaps["x"] <= distance) & (gaps["y"] <= distance)
        for _ in range(7):
            linked = linked @ linked
        clusters = len(np.unique(linked, axis=0))
        assert decide(batch, distance)[1].optical_duplicates == len(batch) - clusters


@pytest.mark.parametrize(
    ("forward", "reverse", "optical"),
    [(300_000, 0, 299_999), (300_001, 0, 0), (300_001, 5, 4), (200_000, 200_000, 399_998)],
)
def test_the_optical_size_limit_applies_to_each_strand_of_read_1(forward, reverse, optical):
    _, counts = decide(np.concatenate([copies(forward), copies(reverse, flags=(83, 163))]))
    assert counts == LibraryCounts(pair_duplicates=forward + reverse - 1, optical_duplicates=optical)


HOT_KEY = """
import sys
import numpy as np
from mpiseq.tools.duplicates import SIGNATURE, Judge, with_markers

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

batch = np.frombuffer(sys.stdin.buffer.read(), SIGNATURE).copy()
seen = np.full(100 * len(batch), 0, np.uint8)
judge, before = Judge(), peak()
for chunk in range(100):
    batch["chunk"] = chunk
    batch["score"][7] = 1000 - abs(chunk - 60)
    found = judge.add(with_markers(batch))
    np.add.at(seen, (found >> 32) * len(batch) + (found & 0xFFFFFFFF), 1)
rest, counts = judge.finish()
print(peak() - before, len(rest), counts.total().duplicate_reads, *np.flatnonzero(seen != 1))
"""


@pytest.mark.parametrize("flags", [(0,), (99, 147)], ids=["single", "paired"])
def test_two_million_templates_at_one_position_need_little_memory(flags):
    batch = copies(20_000, flags)
    output = subprocess.check_output([sys.executable, "-c", HOT_KEY], input=batch.tobytes())
    growth, *result = map(int, output.split())
    assert result == [0, 1_999_999 * len(flags), 60 * 20_000 + 7]
    assert growth < 30e6


def test_repeated_markers_are_dropped():
    batch = copies(1000)
    batch["mate_position"] += np.arange(1000) % 10
    assert len(duplicates.with_markers(batch)) == 1010


def test_buckets_are_even_for_regular_positions():
    batch = copies(64_000)
    batch["position"] = np.arange(64_000) * 64
    sizes = np.bincount(duplicates.buckets(batch, 64))
    assert len(sizes) == 64
    assert 850 < sizes.min() <= sizes.max() < 1150


def test_no_records():
    batch, examined = duplicates.signatures(Records.parse(b""), np.empty(0, np.uint32), [])
    assert (batch.dtype, examined) == (SIGNATURE, Counts())
    assert len(duplicates.buckets(duplicates.with_markers(batch), 4)) == 0
    assert decide(batch) == ([], LibraryCounts())
    assert "\nlib\t0\t0\t0\t0\t0\t0\t0\t0\t\n" in duplicates.format_metrics("s", ["lib"], examined)


@pytest.mark.parametrize("templates", [[0], [1, 0]])
def test_template_numbers_must_fit_the_records(templates):
    records = sam(HEADER, *["r 0 a 1 60 4M * 0 0 ACGT IIII"] * 2)
    with pytest.raises(ValueError, match="template number"):
        duplicates.signatures(records, np.array(templates, np.uint32), GROUPS)


def test_too_many_read_groups_are_refused():
    with pytest.raises(InputError, match="65535 read groups"):
        duplicates.number_libraries(dict.fromkeys(map(str, range(65535))))


def test_the_sample_name_stays_one_word_in_the_metrics():
    assert "MarkDuplicates INPUT=[my_sample_1.bam]\n" in duplicates.format_metrics(
        "my sample/1", [], Counts()
    )
