"""The model of a job's time, the costs that feed it, and the benchmarks that check it."""

import math
import random
from dataclasses import replace

import pytest

from benchmarks import serial
from benchmarks.calibration import calling_of, save_default_costs
from mpiseq.planning import model
from mpiseq.planning.costs import Calling, Costs, StageCost, default_costs
from mpiseq.planning.model import Cluster, Work, cores_fed, predict

COSTS = Costs(
    bases=10**9,
    chunks=500,
    start_seconds=1,
    input_bytes=10**9,
    record_bytes=2 * 10**9,
    output_bytes=10**9,
    inflating_seconds=4,
    handing_out_seconds=1,
    stages={
        "align": StageCost(200, stored_bytes=10**9),
        "duplicates": StageCost(2),
        "sort": StageCost(),
        "count": StageCost(20),
        "recalibrate": StageCost(),
        "call": StageCost(40, stored_bytes=10**9),
        "gather": StageCost(1),
    },
)
GENOME = Work(100e9, lanes=8, index_bytes=10e9)
ENDLESS = {"disk_bytes_per_second": math.inf, "link_bytes_per_second": math.inf, "seconds_to_open": 0}


def step(name, work, cluster, costs=COSTS):
    (found,) = (step for step in predict(costs, work, cluster).steps if step.name == name)
    return found


def test_a_few_cores_share_the_cpu_time():
    found = predict(COSTS, GENOME, Cluster(16, 1, 1, rank_memory=8 << 30, **ENDLESS))
    assert found.cpu_seconds == pytest.approx(26_300)
    assert found.seconds == pytest.approx(26_300 / 16, rel=0.04)
    assert found.bottleneck == model.CORES


def test_one_streamed_pair_is_limited_by_inflating_and_eight_lanes_or_a_shared_pair_are_not():
    cluster, pair = Cluster(400, 10, 4, **ENDLESS), replace(GENOME, lanes=1)
    assert step("align", pair, cluster).seconds == pytest.approx(200, abs=0.1)
    assert predict(COSTS, pair, cluster).bottleneck == "reading the input, in align"
    assert step("align", GENOME, replace(cluster, nodes=1)).seconds == pytest.approx(50, rel=0.03)
    assert step("align", GENOME, cluster).limit == model.CORES
    shared = replace(pair, can_share_reading=True)
    assert step("align", shared, cluster).seconds == pytest.approx(50_000 * 0.0012, rel=0.01)
    assert step("align", shared, Cluster(7 * 60, 7, 60, **ENDLESS)).seconds == pytest.approx(200, rel=0.01)
    assert [cores_fed(COSTS, replace(GENOME, lanes=n)) for n in (1, 8, None)] == [100, 800, math.inf]


def test_disk_and_links_limit_what_moves():
    many, few = (Cluster(1000, nodes, 4, has_scratch=True) for nodes in (50, 2))
    # The index leaves the disk once, and reaches each node over its link.
    assert step("start", GENOME, many).seconds_by_limit == {
        model.LATENCY: 11,
        model.NETWORK: pytest.approx(8 * 1.099),
    }
    assert step("start", GENOME, replace(many, disk_bytes_per_second=1e8)).seconds_by_limit[model.DISK] == 100
    assert step("call", GENOME, many).seconds_by_limit[model.DISK] == 20
    # Each node writes 50 GB, and sends half of the 100 GB of text that it inflates and of its 44.5 GB of blocks.
    assert step("align", GENOME, few).seconds_by_limit[model.NETWORK] == pytest.approx(
        (72.25 * 1.003 + 50) / 1.25
    )


def test_what_memory_does_not_hold_crosses_the_disk_three_times_unless_there_is_scratch():
    def disk_seconds(**room):
        cluster = Cluster(1000, 50, 4, disk_bytes_per_second=1e8, **room)
        return sum(step(name, GENOME, cluster).seconds for name in ("align", "count", "call"))

    in_memory, spilled = disk_seconds(rank_memory=4 << 30), 89e9 - 250 * (64 << 20)
    assert disk_seconds(rank_memory=1152 << 20, has_scratch=True) == in_memory
    assert disk_seconds(rank_memory=1152 << 20) - in_memory == pytest.approx(3 * spilled / 1e8, rel=0.01)


def test_serial_work_is_named_when_it_is_the_limit():
    costs = replace(
        COSTS, stages={**COSTS.stages, "call": StageCost(40, serial_seconds=3, planning_seconds=1)}
    )
    assert step("call", GENOME, Cluster(400, 10, 4), costs).seconds == pytest.approx(400, abs=0.1)
    assert predict(costs, GENOME, Cluster(400, 10, 4)).bottleneck == "one rank's work, in call"


def test_no_job_beats_its_cores_and_faster_hardware_never_slows_one():
    rng = random.Random(1)
    for _ in range(500):
        work = Work(rng.choice([0, 10 ** rng.uniform(2, 12)]), rng.choice([None, 1, 3, 50]), 10e9)
        nodes, ranks, threads = (rng.randint(1, top) for top in (40, 8, 8))
        cluster = Cluster(nodes * ranks * threads, nodes, threads)
        costs = default_costs(rng.choice(["haplotype", "bcftools", "gatk"]))
        found = predict(costs, work, cluster)
        assert 0 <= found.efficiency < 1 and found.bottleneck
        assert predict(costs, work, replace(cluster, **ENDLESS)).seconds <= found.seconds


def test_saved_costs_come_back(tmp_path):
    path, other = tmp_path / "costs.json", replace(COSTS, chunks=7)
    save_default_costs("bcftools", COSTS, path)
    save_default_costs("haplotype", other, path)
    assert [default_costs(name, path) for name in ("haplotype", "gatk")] == [other, COSTS]


HUMAN = replace(
    COSTS,
    reference_bases=3 * 10**8,
    index_seconds=6,
    known_sites_bytes=10**8,
    sites=StageCost(10, stored_bytes=10**7),
    calling=Calling(3 * 10**8, time_share=0.5, variant_bytes=2 * 10**8, variant_share=1, is_gvcf=True),
)
SHALLOW = Work(1e9, 1, 1e9, reference_bases=3e8, called_bases=3e8, known_sites_bytes=1e8, is_gvcf=True)


def test_more_reads_do_not_scale_what_follows_the_reference():
    cluster, deep = Cluster.one_machine(2, 1, 8 << 30), replace(SHALLOW, bases=1e10)
    assert step("start", deep, cluster, HUMAN).seconds == 1 + 1 + 6
    assert step("start", replace(deep, reference_bases=1e8), cluster, HUMAN).seconds == 1 + 1 + 2
    cpu = {found.name: found.cpu_seconds for found in predict(HUMAN, deep, cluster).steps}
    assert (cpu["sites"], cpu["align"], cpu["call"]) == (10, 2000, 20 + 200)
    assert model.disk_use(HUMAN, SHALLOW) == model.DiskUse(1e9, 2e9 + 1e7)
    assert model.disk_use(HUMAN, deep) == model.DiskUse(8.2e9, 1e10 + 8.2e9 + 1e7)


def test_a_job_without_gvcf_or_known_sites_does_not_pay_for_them():
    plain = replace(SHALLOW, is_gvcf=False, known_sites_bytes=0)
    cpu = {found.name: found.cpu_seconds for found in predict(HUMAN, plain, Cluster(1, 1, 1)).steps}
    assert "sites" not in cpu and cpu["call"] == 20
    assert model.disk_use(HUMAN, plain).results == 8e8


def test_one_machine_waits_as_the_measured_one_did():
    costs = replace(COSTS, stages={**COSTS.stages, "call": StageCost(40, idle_seconds=20)})
    assert step("call", SHALLOW, Cluster.one_machine(2, 1, None), costs).seconds == 30
    assert step("call", SHALLOW, Cluster(2, 2, 1, seconds_to_open=0), costs).seconds < 22


@pytest.mark.parametrize(("deep_records", "share"), [(100, 0.5), (10, 0)])
def test_two_depths_tell_the_cost_of_length_from_that_of_reads(deep_records, share):
    def sums(length, records):
        return {
            "reference_bases": length,
            "record_bytes": records,
            "seconds": length + records,
            "variant_bytes": 3 * records,
        }

    calling = {"shallow": sums(999, 900), "deep": sums(1, deep_records)}
    found = calling_of({"calling": calling, "options": {"caller": {"gvcf": True}}})
    assert (found.time_share, found.variant_share) == pytest.approx((share, 0))


def test_every_caller_aligns_at_the_cost_of_the_largest_reference(tmp_path):
    path = tmp_path / "costs.json"
    small = replace(COSTS, bases=10**8, stages={"align": StageCost(5), "call": StageCost(9)})
    save_default_costs("bcftools", small, path)
    save_default_costs("haplotype", HUMAN, path)
    assert default_costs("haplotype", path) == HUMAN
    stages = default_costs("bcftools", path).stages
    assert (stages["align"].cpu_seconds, stages["call"].cpu_seconds) == (200, 90)


def test_serial_work_is_split_into_fixed_and_growing():
    def run(size):
        ranks = [{"cpu_seconds": 20 * size, "cpu_accounts": {"inflating": size}}]
        return {
            "samples": {"S": {"counts": {"bases": 1000 * size}}},
            "stages": {"align": {"ranks": ranks}},
            "serial_seconds": {"before align": 5, "align": 1 + 0.5 * size},
        }

    found = {name: (line.fixed, line.growing) for name, line in serial.lines(run(1), run(10)).items()}
    assert found == {
        "before align": (5, 0),
        "align": (1, 5),
        "total": (6, 5),
        "stream": (0, 10),
        "all": (0, 200),
    }


def test_a_step_that_shrank_hides_no_growth():
    steps = {"before sites": (9, 1), "align": (1, 10), "sort": (10, 1), "all": (100, 1000)}
    assert serial.growing_share({name: serial.Line(*times, 10) for name, times in steps.items()}) == 0.01
