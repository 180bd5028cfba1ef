"""The instruments on namespace hosts measure what they are said to."""

import re
import subprocess
import sys

from benchmarks import shared_disk
from benchmarks.peak_disk import peak_and_final_bytes
from benchmarks.processes import descendants, is_alive
from tests.helpers import hosts as fixtures
from tests.helpers.jobs import TIMEOUT, environment, wait_for
from tests.helpers.support import require

hosts = fixtures.hosts
MEGABYTE = 1_000_000


def test_every_read_of_the_shared_disk_is_counted_on_its_folder_and_on_the_link(hosts, tmp_path):
    for program in shared_disk.PROGRAMS:
        require(program)
    (tmp_path / "given").write_bytes(bytes(MEGABYTE))
    hosts.limit_links(50 * MEGABYTE)
    disk = shared_disk.SharedDisk(hosts, 50 * MEGABYTE)
    inputs, out = disk.serve("inputs", tmp_path), disk.serve("out", tmp_path)
    hosts.machines["h1"].run(f"cp {inputs}/given {out}/copy", f"cat {out}/copy {out}/copy")
    hosts.machines["h2"].run(f"cat {out}/copy")

    def megabytes(traffic):
        return tuple(round(size / MEGABYTE) for size in traffic)

    assert {name: megabytes(both) for name, both in disk.traffic().items()} == {
        "inputs": (1, 0),
        "out": (3, 1),
    }
    assert [megabytes(hosts.machines[host].traffic()) for host in hosts.names] == [(1, 3), (0, 1), (0, 0)]


def test_the_peak_includes_nameless_files_and_no_holes(hosts, tmp_path):
    out, sampled = tmp_path / "out", "sleep 1"
    script = f"cd {out}; truncate -s 1G holes; exec 3>gone; rm gone; head -c 1M /dev/zero >&3; {sampled}"
    assert peak_and_final_bytes(hosts.machines["h1"], out, ["sh", "-ec", script]) == (1 << 20, 0)


def test_hosts_end_with_a_process_that_is_killed(hosts, tmp_path):
    program = f"""
from benchmarks.hosts import *
with namespace_hosts(Path({str(tmp_path)!r}), 2) as hosts:
    hosts.machines["h2"].start("sleep", "infinity")
    print(flush=True)
    signal.pause()
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, env=environment()
    ) as maker:
        maker.stdout.readline()
        processes = descendants(maker.pid)
        maker.kill()
    assert len(processes) >= 4
    wait_for(lambda: not any(map(is_alive, processes)))


def test_the_clusters_bytes_include_those_of_mpi(hosts, tmp_path):
    for program in shared_disk.PROGRAMS:
        require(program)
    size = ["--length", "20k", "--ranks", "2", "--hosts", "2", "--mpiseq-args=--chunk-bases 50k"]
    command = [sys.executable, "-m", "benchmarks.cluster", "--work", tmp_path, "--only", "bytes", *size]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, env=environment())
    assert done.returncode == 1 and "One rank does" in done.stdout, done.stderr  # Two cannot do 15% each.
    rows = re.findall(r"^\| (\w+) +\| ([\d.]+) +\| ([\d.]+)", done.stdout, re.MULTILINE)
    sent = {name: float(size) for name, size, _ in rows}
    written = sum(float(size) for name, _, size in rows if not re.fullmatch(r"h\d", name))
    assert sent["h1"] + sent["h2"] > written + 0.3
    assert not list(tmp_path.glob("hosts-*"))
