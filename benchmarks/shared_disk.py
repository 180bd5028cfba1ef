"""A file server for namespace hosts, whose rate can be limited and whose bytes the kernel counts.

Each folder is served by a machine of its own, so the bytes on that machine's link are the folder's. Hosts mount
it with sshfs, over plain TCP. As on a cluster, they share no page cache, and their links carry the files too.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Final

from benchmarks.hosts import Hosts, Traffic, rate_limit, require_programs
from mpiseq.errors import ResourceError

_SERVER: Final = "/usr/lib/openssh/sftp-server"
PROGRAMS: Final = ("sshfs", "socat", _SERVER)

_PORT: Final = 7000
# With several connections, opening a file does not wait behind another file's bytes.
_OPTIONS: Final = f"directport={_PORT},max_conns=8,dir_cache=no"
_UNCACHED: Final = "direct_io,no_readahead,sshfs_sync,attr_timeout=0"
_SECONDS_TO_START: Final = 60


class SharedDisk:
    def __init__(self, hosts: Hosts, bytes_per_second: float | None = None) -> None:
        """The rate is that of all folders, reading and writing together."""
        require_programs(*PROGRAMS)
        self._hosts = hosts
        self._is_limited = bytes_per_second is not None
        self._before: dict[str, Traffic] = {}
        if bytes_per_second is not None:
            hosts.switch.run("ip link add name disk up type ifb", rate_limit("disk", bytes_per_second))

    def serve(self, name: str, folder: Path, *, is_cached: bool = False) -> Path:
        """Where the hosts find the folder. Only if it is cached can they map its files, each in its own cache."""
        hosts, mount = self._hosts, self._hosts.folder / name
        mount.mkdir()
        server = hosts.plug_in(name)
        if self._is_limited:
            hosts.shorten_queues()
            through_disk = "u32 match u32 0 0 action mirred egress redirect dev disk"
            hosts.switch.run(
                f"tc qdisc add dev {name} clsact",
                *(f"tc filter add dev {name} {way} {through_disk}" for way in ("ingress", "egress")),
            )
        server.start("socat", f"TCP4-LISTEN:{_PORT},fork,nodelay,backlog=256", f"EXEC:{_SERVER},nofork")
        _wait_for(lambda: f":{_PORT:04X} " in Path(f"/proc/{server.pid}/net/tcp").read_text(), "socat")
        options = f"{_OPTIONS},{'kernel_cache' if is_cached else _UNCACHED}"
        clients = [hosts.machines[host] for host in hosts.names]
        for client in clients:
            client.start("sshfs", "-f", "-o", options, f"{name}:{folder.absolute()}", mount)
        _wait_for(lambda: all(client.view(mount).is_mount() for client in clients), "sshfs")
        self._before[name] = server.traffic()
        return mount

    def traffic(self) -> dict[str, Traffic]:
        """By folder, since it was mounted. What is read is `sent`. Requests and headers are included."""
        now = {name: self._hosts.machines[name].traffic() for name in self._before}
        return {
            name: Traffic(now[name].sent - before.sent, now[name].received - before.received)
            for name, before in self._before.items()
        }


def _wait_for(is_ready: Callable[[], bool], program: str) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while not is_ready():
        if time.monotonic() > deadline:
            raise ResourceError(f"{program} was not ready after {_SECONDS_TO_START} s.")
        time.sleep(0.01)
