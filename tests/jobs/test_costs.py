"""The costs that a real job gives the model, and the benchmarks that check them."""

import gzip
import json

import pytest

from benchmarks import dispatch
from benchmarks.calibration import costs_of
from benchmarks.model import check_run, depth_table
from mpiseq.engine.checkpoint import FILE_NAME
from mpiseq.errors import InputError
from mpiseq.planning import model
from mpiseq.planning.costs import Calling
from mpiseq.planning.model import Work
from tests.helpers import jobs


@pytest.fixture(scope="module")
def three_lanes(simulated, tmp_path_factory):
    """The OUT of a job on three ranks."""
    folder = tmp_path_factory.mktemp("lanes")
    rows = ["sample,lane,fastq_1,fastq_2"]
    for mate in (1, 2):
        lines = gzip.decompress((simulated / f"reads_{mate}.fq.gz").read_bytes()).splitlines(keepends=True)
        for lane in range(3):
            text = b"".join(lines[lane * 12_000 : (lane + 1) * 12_000])
            (folder / f"{lane}_{mate}.fq.gz").write_bytes(gzip.compress(text, 1))
    rows += [f"S,{lane},{folder}/{lane}_1.fq.gz,{folder}/{lane}_2.fq.gz" for lane in range(3)]
    (folder / "sheet.csv").write_text("\n".join(rows))
    reads = ["-r", simulated / "ref.fa", "--samples", folder / "sheet.csv", "--chunk-bases", "30k"]
    jobs.mpiseq("run", *reads, "-n", 3, "--threads", 1, "--caller", "haplotype", "-o", folder / "out")
    return folder / "out"


def test_lanes_are_read_by_different_ranks_at_once(three_lanes):
    ranks = jobs.run_json(three_lanes)["stages"]["align"]["ranks"]
    assert all(rank["cpu_accounts"]["inflating"] > 0 for rank in ranks)
    lanes = [name.partition(".")[0] for name in chunk_names(three_lanes)]
    assert set(lanes[: len(lanes) // 2]) == set(lanes[len(lanes) // 2 :]) == {"0", "1", "2"}


def test_costs_are_those_of_the_run(three_lanes):
    run = jobs.run_json(three_lanes)
    costs = costs_of(run)
    assert costs.bases == 3 * 3000 * 300
    assert costs.input_bytes == sum(path.stat().st_size for path in three_lanes.parent.glob("*.gz"))
    outputs = sum((three_lanes / name).stat().st_size for name in ("S.bam", "S.vcf.gz"))
    assert costs.output_bytes == sum(path.stat().st_size for path in three_lanes.glob("S.*"))
    assert costs.stages["call"].stored_bytes == pytest.approx(outputs, rel=0.1)
    assert 0 < costs.stages["align"].serial_seconds < costs.stages["align"].cpu_seconds / 4
    assert check_run(costs, run).measured == run["seconds"] - sum(run["step_seconds"].values())
    run["stages"]["align"]["tasks"] -= 1
    with pytest.raises(InputError, match="never resumed"):
        costs_of(run)


def test_run_json_has_each_stages_traffic(three_lanes):
    run = jobs.run_json(three_lanes)
    moved = {step: hosts[run["hosts"][0]] for step, hosts in run["traffic"].items()}
    for name, stage in run["stages"].items():
        written = sum(rank["traffic"].get("out_written", 0) for rank in stage["ranks"])
        assert written == moved.get(name, {}).get("out_written", 0)
        assert written >= sum(rank["stored_bytes"] for rank in stage["ranks"])
    outputs = sum((three_lanes / name).stat().st_size for name in run["samples"]["S"]["outputs"])
    chunks = sum(rank["stored_bytes"] for rank in run["stages"]["align"]["ranks"])
    bulk = outputs + chunks + (three_lanes / FILE_NAME).stat().st_size
    assert bulk <= sum(routes.get("out_written", 0) for routes in moved.values()) < 1.01 * bulk
    assert moved["before align"]["index_read"] > 3 * run["reference_bases"]
    assert not any("network_sent" in routes for routes in moved.values())


def test_run_json_has_task_times_the_start_and_the_peak_of_disk(three_lanes):
    run = jobs.run_json(three_lanes)
    align, costs = run["stages"]["align"], costs_of(run)
    times = align["task_seconds"]
    assert 0 < times["median"] <= times["longest"] < align["seconds"]
    assert times["longest_task"] in {f"S {name}" for name in chunk_names(three_lanes)}
    assert run["stages"]["sort"]["task_seconds"] is None
    assert run["launch_seconds"] > 0
    assert (
        0 < run["first_aligned_seconds"] - run["launch_seconds"] - align["start_seconds"] < align["seconds"]
    )
    assert costs.calling.called_bases == costs.reference_bases == 200_000
    assert model.disk_use(costs, Work(costs.bases, 3, 0)).peak == pytest.approx(
        run["peak_out_bytes"], rel=0.05
    )
    assert "Modelled: 30x" in depth_table(costs, run, 30)


def test_a_run_json_of_an_earlier_release_calibrates(three_lanes):
    run = jobs.run_json(three_lanes)
    for name in ("step_seconds", "reference_bases", "index_load_seconds", "calling", "peak_out_bytes"):
        del run[name]
    costs = costs_of(run)
    assert costs.calling == Calling() and costs.start_seconds > run["stages"]["align"]["start_seconds"]
    assert check_run(costs, run).modelled > costs.start_seconds


def test_the_dispatch_benchmark_runs_every_task():
    found = dispatch.measure(ranks=3, tasks_per_rank=4, task_seconds=0.05)
    assert (found.ranks, found.tasks) == (3, 12)
    assert 0 < found.efficiency < 1 and found.root_cpu_seconds > 0


def chunk_names(out):
    """In the order in which they were saved."""
    keys = (json.loads(line).get("done") for line in (out / FILE_NAME).read_text().splitlines())
    return [task for _, stage, task in filter(None, keys) if stage == "align"]
