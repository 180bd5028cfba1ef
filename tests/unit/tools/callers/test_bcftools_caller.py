import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pysam
import pytest

from mpiseq.errors import ToolError, UsageError
from mpiseq.formats.contigs import Interval
from mpiseq.tools.callers.base import CallStats
from tests.helpers import bcftools_calling as fixtures
from tests.helpers.calling import (
    call_at,
    genotypes,
    header_of,
    load,
    open_reference,
    other,
    random_bases,
    region,
    rows,
    single_reads,
    tiles,
    whole,
    write_reference,
)
from tests.helpers.support import sam
from tests.helpers.targeting import by_the_rule

scratch, start_caller = fixtures.scratch, fixtures.start_caller


@pytest.fixture
def one_snp(tmp_path):
    bases = random_bases(0, 300)
    reference = write_reference(tmp_path, {"c": bases})
    read = bases[100:150] + other(bases[150]) + bases[151:200]
    return reference, single_reads(reference, (10, "c", 100, "100M", read))


def test_thousands_of_targets_of_two_ploidies_get_the_lines_of_whole_runs(data, start_caller):
    reference = open_reference(data / "na12878-small/ref.fa")
    caller, task = (
        start_caller(reference),
        region(load(data / "na12878-small/steps/markdup.bam"), whole(reference)),
    )
    targets = tiles(reference, 50)
    calls = call_at(caller, task, {1: targets[1::3], 2: targets[2::3]})
    genome = reference.fetch(whole(reference)[0]).decode()
    uncut = {ploidy: rows(call_at(caller, task, {ploidy: whole(reference)})) for ploidy in (1, 2)}
    expected = by_the_rule(genome, uncut, [at // 50 % 3 for at in range(len(genome))])
    assert len(expected) > 20
    assert rows(calls) == expected


def test_a_long_deletion_is_called_once_wherever_the_edge_falls(tmp_path, start_caller):
    # The reads put the deletion at the right end of a repeat, so normalising moves it across edges.
    left, unit, right = random_bases(1, 1999) + "T", random_bases(2, 39) + "A", random_bases(3, 2000)
    reference = write_reference(tmp_path, {"c": left + unit * 2 + right})
    haplotype = left + unit + right
    kinds = [
        (2, "c", start, f"{2040 - start}M40D{start + 200 - 2040}M", haplotype[start : start + 200])
        for start in range(1900, 1950, 5)
    ]
    caller, records = start_caller(reference), single_reads(reference, *kinds)
    uncut = caller.call(region(records, whole(reference)))
    assert genotypes(rows(uncut)) == [("c", "2000", ".", "T" + unit, "T", "1/1")]
    assert [values.tolist() for values in uncut.spans] == [[0], [1999], [2040]]
    for edge in [*range(1400, 2700, 100), 1998, 1999, 2001, 2039, 2040, 2041, 2080]:
        halves = [caller.call(region(records, [Interval(0, *half)])) for half in pairwise([0, edge, 4080])]
        assert rows(*halves) == rows(uncut)


def test_contig_ends_odd_names_and_a_core_of_many_intervals(tmp_path, start_caller):
    names = ["HLA-A*01:01:1-5", "1", "0"]
    sequences = {name: random_bases(name, 250_000 if name == "1" else 100) for name in names}
    reference = write_reference(tmp_path, {name: bases.lower() for name, bases in sequences.items()})
    places = [(names[0], 0), ("1", 0), ("1", 120_000), ("1", 249_900), ("0", 0)]
    kinds = []
    for name, start in places:
        bases = sequences[name][start : start + 100]
        kinds.append((6, name, start, "100M", other(bases[0]) + bases[1:99] + other(bases[99])))
    caller, records = start_caller(reference), single_reads(reference, *kinds)

    calls = caller.call(region(records, whole(reference)))
    expected = [[name, str(start + offset)] for name, start in places for offset in (1, 100)]
    assert [line[:2] for line in rows(calls)] == expected
    assert calls.stats == CallStats(snps=10, transitions=10)
    assert [calls.data[a:b] for a, b in pairwise(calls.offsets)] == calls.data.splitlines(keepends=True)
    core = [Interval(0, 1, 100), Interval(1, 0, 99), Interval(1, 249_999, 250_000)]
    assert rows(caller.call(region(records, core))) == [rows(calls)[index] for index in (1, 2, 7)]

    (tmp_path / "calls.vcf").write_bytes(caller.header("a b") + calls.data)
    with pysam.VariantFile(tmp_path / "calls.vcf") as file:
        assert [line.samples["a b"]["GT"] for line in file] == [(1, 1)] * 10


def test_overlapping_mates_count_once_and_unusable_reads_not_at_all(one_snp, start_caller):
    reference, _ = one_snp
    bases = reference.fetch(Interval(0, 100, 200)).decode()
    read = f"{bases[:50]}{other(bases[50])}{bases[51:]} {'I' * 100}"
    pairs = [f"p{i} {flag} c 101 60 100M = 101 100 {read}" for i in range(8) for flag in (99, 147)]
    unusable = [f"u{flag} {flag} c 101 60 100M * 0 0 {read}" for flag in (1, 4, 256, 512, 1024)]
    records = sam(header_of(reference), *pairs, *unusable, "bare 0 c 101 60 100M * 0 0 * *")
    [line] = rows(start_caller(reference).call(region(records, whole(reference))))
    assert dict(zip(line[8].split(":"), line[9].split(":"), strict=True))["AD"] == "0,8"


def test_a_read_that_overhangs_its_contig_is_called_up_to_the_end(tmp_path, start_caller):
    bases = random_bases(4, 100)
    reference = write_reference(tmp_path, {"c": bases})
    read = bases[20:60] + other(bases[60]) + bases[61:] + "A" * 40
    records = single_reads(reference, (6, "c", 20, "100M5D20M", read), (6, "c", 150, "120M", read))
    assert [line[1] for line in rows(start_caller(reference).call(region(records, whole(reference))))] == [
        "61"
    ]


def test_the_sample_of_a_deep_column_does_not_depend_on_the_columns_before(tmp_path, start_caller):
    """This holds only while bcftools takes its error model from `_error_model`."""
    bases, kinds = random_bases(0, 8000), []
    for at in range(1000, 8000, 2000):
        read = bases[at : at + 100]
        variant = read[:50] + other(read[50]) + read[51:]
        kinds += [(500, "c", at, "100M", read), (100, "c", at, "100M", variant)]
    reference = write_reference(tmp_path, {"c": bases})
    caller, records = start_caller(reference, max_depth=0), single_reads(reference, *kinds)
    uncut = rows(caller.call(region(records, whole(reference))))
    assert len(uncut) == 4
    assert rows(*(caller.call(region(records, [tile])) for tile in tiles(reference, 2000))) == uncut


def test_no_reads_give_no_calls(one_snp, start_caller):
    reference, records = one_snp
    calls = start_caller(reference).call(region(records.slice(0, 0), whole(reference)))
    assert (calls.data, calls.offsets.tolist(), calls.stats) == (b"", [0], CallStats())


def test_threads_call_at_once(one_snp, start_caller):
    reference, records = one_snp
    caller = start_caller(reference)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(caller.call, [region(records, whole(reference))] * 12))
    assert [len(calls) for calls in results] == [1] * 12
    assert len({calls.data for calls in results}) == 1


def test_failures_of_bcftools_are_reported_and_the_next_call_works(one_snp, start_caller, scratch):
    reference, records = one_snp
    caller, task = start_caller(reference), region(records, whole(reference))
    expected = caller.call(task).data
    [folder] = scratch.iterdir()
    assert not list(folder.iterdir())

    (folder / "pileup.bcf").symlink_to("absent/folder")
    with pytest.raises(ToolError, match=r"failed to write to pileup\.bcf"):
        caller.call(task)
    assert caller.call(task).data == expected

    # With a pipe for its output, bcftools waits there until it is killed.
    os.mkfifo(folder / "pileup.bcf")
    pid = caller._worker().start().pid

    def kill_during_the_call():
        with (folder / "pileup.bcf").open("rb"):
            os.kill(pid, signal.SIGKILL)

    with ThreadPoolExecutor(1) as pool, pytest.raises(ToolError, match="killed by SIGKILL"):
        pool.submit(kill_during_the_call)
        caller.call(task)
    assert caller.call(task).data == expected


def test_wrong_options_are_refused(one_snp, start_caller):
    reference, records = one_snp
    with pytest.raises(UsageError, match="choose from bcftools"):
        start_caller(reference, name="other")
    with pytest.raises(UsageError, match="0 for no cap"):
        start_caller(reference, max_depth=-1)
    with pytest.raises(UsageError, match="ploidy 4"):
        start_caller(reference).call(region(records, whole(reference), ploidy=4))


_TWO_MILLION_READS = """
import json, sys
from pathlib import Path
import numpy as np
from mpiseq.tools.callers import CallerOptions, make_caller
from mpiseq.tools.callers.base import CallRegion
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.bam.records import Records
from mpiseq.formats.fasta.reference import Reference

def batches():
    rows = np.tile(np.fromfile("read.bin", np.uint8), (10_000, 1))
    for first in range(0, 2_000_000, len(rows)):
        numbers = np.arange(first, first + len(rows))[:, None]
        rows[:, 36:40] = 48 + (numbers >> np.arange(0, 24, 6) & 63)
        yield Records.parse(rows.ravel())

def peak(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) >> 10

caller = make_caller(CallerOptions(), Reference(Path("ref.fa"), [Contig("c", 300)]), Path())
pids = ["self", caller._worker().run("os:getpid")]
before = sum(map(peak, pids))
calls = caller.call(CallRegion([Interval(0, 0, 300)], batches))
growth = sum(map(peak, pids)) - before
print(json.dumps([len(calls), calls.stats.capped_reads, growth, "pysam" in sys.modules]))
"""


def test_two_million_reads_at_one_position_need_little_memory(one_snp, tmp_path):
    one_snp[1].slice(0, 1).data.tofile(tmp_path / "read.bin")
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[4])}
    command = [sys.executable, "-c", _TWO_MILLION_READS]
    output = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True).stdout
    calls, capped, megabytes, imported_pysam = json.loads(output)
    assert calls == 1
    assert 150 < 2_000_000 - capped < 250
    assert megabytes < 60
    assert not imported_pysam
