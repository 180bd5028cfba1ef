"""One gzip pair on namespace hosts: the bytes that cross the disk, and the model's time when rates are limited.

It needs root. `bytes` counts a run at full speed. `links` and `disk` each make that the bottleneck.
"""

import argparse
import math
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks import crowding, runs
from benchmarks.calibration import costs_of
from benchmarks.hosts import Traffic, namespace_hosts
from benchmarks.measuring import check_reads
from benchmarks.runs import Run
from benchmarks.serial import STREAM_ACCOUNTS
from benchmarks.shared_disk import SharedDisk
from benchmarks.tables import markdown_table
from benchmarks.workload import Sample, synthetic_sample
from mpiseq.planning.costs import Costs
from mpiseq.planning.model import Cluster
from mpiseq.reference import IndexKind
from mpiseq.simulation.sample import SimulatedSample
from mpiseq.system import accounts
from mpiseq.system.children import run_tool

MOST_READING_SHARE: Final = 0.15
MOST_DISK_BYTES: Final = 3.5
"""For each byte of input."""

_PARTS: Final = ("bytes", "links", "disk")
# tc's rates include the 66 bytes of headers in each frame, and the model's do not.
_FRAME_PER_PAYLOAD: Final = 1514 / 1448


class Rates(NamedTuple):
    """Bytes a second."""

    link: float = math.inf
    disk: float = math.inf


class Counted(NamedTuple):
    run: Run
    folders: dict[str, Traffic]
    links: dict[str, Traffic]
    input_bytes: int

    @property
    def disk_bytes(self) -> float:
        """For each byte of input, without the reference and its index."""
        return (sum(self.folders["inputs"]) + sum(self.folders["out"])) / self.input_bytes

    def largest_share(self, names: Sequence[str]) -> float:
        """Of any rank in these CPU accounts."""
        seconds = [0.0] * self.run["ranks"]
        for stage in self.run["stages"].values():
            for number, rank in enumerate(stage["ranks"]):
                seconds[number] += sum(rank["cpu_accounts"].get(name, 0) for name in names)
        return max(seconds) / sum(seconds)


def run_on_hosts(sample: SimulatedSample, options: argparse.Namespace, rates: Rates) -> Counted:
    """On new hosts, so that nothing is cached."""
    with namespace_hosts(options.work, options.hosts) as hosts:
        if rates.link < math.inf:
            hosts.limit_links(rates.link * _FRAME_PER_PAYLOAD)
        disk = SharedDisk(hosts, rates.disk * _FRAME_PER_PAYLOAD if rates.disk < math.inf else None)
        (stored := hosts.folder / "stored").mkdir()
        shared = SimulatedSample.in_folder(
            disk.serve("inputs", sample.reads_1.parent),
            disk.serve("reference", sample.reference.parent, is_cached=True) / sample.reference.name,
        )
        job = runs.germline_job(shared, disk.serve("out", stored) / "job", options.ranks)
        job.remove("--restart")  # OUT is new, and that would read the start of the input twice.
        job += ["--hosts", ",".join(hosts.names), *options.mpiseq_args]
        run_tool([*hosts.on("h1"), *job], env=os.environ | hosts.environment())
        check_reads(stored / "job" / f"{runs.SAMPLE}.bam", Sample(**vars(sample)).pairs)
        links = {host: hosts.machines[host].traffic() for host in hosts.names}
        return Counted(runs.read_run(stored / "job"), disk.traffic(), links, runs.input_bytes_of(sample))


def traffic_tables(found: Counted) -> str:
    def table(headings: list[str], counts: dict[str, Traffic]) -> str:
        rows = [
            [name, *(f"{size / 1e6:,.1f}" for size in both), f"{sum(both) / found.input_bytes:.2f}"]
            for name, both in counts.items()
        ]
        return markdown_table([[*headings, "per input byte"], *rows])

    folders = table(["shared folder", "MB read", "MB written"], found.folders)
    return f"{folders}\n\n{table(['link', 'MB sent', 'MB received'], found.links)}"


def _judge_bytes(found: Counted) -> tuple[str, bool]:
    # The shuffle's messages count as sending too, and all ranks send those. That must not hide a lone reader.
    share = found.largest_share(STREAM_ACCOUNTS)
    without_sending = found.largest_share([accounts.INFLATING, accounts.CUTTING])
    text = (
        f"{found.run['ranks']} ranks on {len(found.links)} hosts, from {found.input_bytes / 1e6:.1f} MB.\n"
        f"One rank does {share:.1%} of the inflating, cutting and sending, and {without_sending:.1%} of the "
        f"first two. The target is {MOST_READING_SHARE:.0%}.\n"
        f"{found.disk_bytes:.2f} bytes cross the shared disk for each byte of input, the index aside. "
        f"The target is {MOST_DISK_BYTES}."
    )
    return text, max(share, without_sending) <= MOST_READING_SHARE and found.disk_bytes <= MOST_DISK_BYTES


def _calibrate(sample: SimulatedSample, options: argparse.Namespace) -> Costs:
    """From a run without hosts or limits."""
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        out = Path(folder)
        run_tool([*runs.germline_job(sample, out, crowding.CALIBRATING_RANKS), *options.mpiseq_args])
        return costs_of(runs.read_run(out))


def _findings(options: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    sample = synthetic_sample(options.work, options.length)
    run_tool([*runs.MPISEQ, "index", sample.reference])
    if "bytes" in options.only:
        found = run_on_hosts(sample, options, Rates())
        yield traffic_tables(found), True
        yield _judge_bytes(found)
    costs = None
    for part, rates in (("links", Rates(link=options.link * 1e6)), ("disk", Rates(disk=options.disk * 1e6))):
        if part in options.only:
            costs = costs or crowding.crowded(_calibrate(sample, options), options.ranks)
            found = run_on_hosts(sample, options, rates)
            cluster = Cluster(options.ranks, options.hosts, 1, rates.disk, rates.link)
            index_bytes = IndexKind.BWA_MEM2.memory(options.length)
            yield traffic_tables(found), True
            yield crowding.compare(
                f"{part} at {min(rates) / 1e6:g} MB/s", found.run, costs, cluster, index_bytes
            )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = runs.synthetic_parser("cluster", __doc__, ranks=16)
    add = parser.add_argument
    add("--only", nargs="+", choices=_PARTS, default=_PARTS, help="default: all")
    add("--hosts", type=int, default=4, metavar="N", help="default: %(default)s")
    add("--link", type=float, default=1.6, metavar="MB/S", help="of a host, each way; default: %(default)s")
    add("--disk", type=float, default=2.5, metavar="MB/S", help="in all; default: %(default)s")
    return runs.report(parser, _findings(parser.parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
