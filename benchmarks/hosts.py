"""Hosts in network namespaces, joined to each other alone. Each has its own name, /dev/shm and scratch.

The namespaces have no names, and their mounts are seen only from within. They last as long as their processes,
which cannot outlive this one. So even SIGKILL leaves only a temporary folder behind.
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

from mpiseq.errors import ResourceError
from mpiseq.system.children import child, run_tool

PROGRAMS: Final = ("ip", "tc", "unshare", "nsenter", "mount", "hostname")

# Stands in for ssh. Like it, this passes no environment on, starts elsewhere, and fails if the link is down.
_REMOTE_SHELL: Final = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
enter={folder}/$host/enter
"$enter" ip link show eth0 up 2>/dev/null | grep -q . || {{ echo "No route to $host" >&2; exit 255; }}
cd /
exec "$enter" env -i PATH=/usr/sbin:/usr/bin:/bin HOME={folder} sh -c "$*"
"""
_ENTER: Final = """#!/bin/sh
exec nsenter --target {pid} --net --uts --mount env --chdir "$PWD" "$@"
"""
# A slow link with the usual windows would queue for seconds. With these it queues little, and drops nothing.
_TCP_WINDOWS: Final = "4096 16384 16384"
_QUEUE: Final = "burst 32k limit 16m"


class Traffic(NamedTuple):
    """Bytes on a link, with their headers, as the kernel counts them."""

    sent: int
    received: int


class Machine:
    """A network, a name and mounts of its own."""

    def __init__(self, undo: contextlib.ExitStack) -> None:
        self._undo = undo
        command = ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec sleep infinity"]
        holder = undo.enter_context(child(command, stdout=subprocess.PIPE))
        if not (holder.stdout and holder.stdout.readline()):
            raise ResourceError("this system does not let `unshare` make namespaces.")
        self.pid = holder.pid
        self._enter = ["nsenter", f"--target={self.pid}", "--net", "--uts", "--mount"]
        undo.callback(self.kill_processes)

    def run(self, *lines: str) -> None:
        """Lines of shell."""
        run_tool([*self._enter, "sh", "-ec", "\n".join(lines)])

    def start(self, *command: str | Path) -> subprocess.Popen[bytes]:
        """A service, which lasts as long as the machine."""
        return self._undo.enter_context(child([*self._enter, *command], stdin=subprocess.DEVNULL))

    def view(self, path: Path) -> Path:
        """Its own `path`, as seen from outside."""
        return Path(f"/proc/{self.pid}/root{path}")

    def traffic(self) -> Traffic:
        counts = Path(f"/proc/{self.pid}/net/dev").read_text().partition("eth0:")[2].split()
        return Traffic(sent=int(counts[8]), received=int(counts[0]))

    def processes(self) -> list[int]:
        network, found = Path(f"/proc/{self.pid}/ns/net").readlink(), []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):  # It has ended.
                if (process / "ns/net").readlink() == network:
                    found.append(int(process.name))
        return [pid for pid in found if pid != self.pid]

    def kill_processes(self) -> None:
        while pids := self.processes():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


class Hosts:
    """They are named h1, h2 and so on, and each is on a port of that name in one switch."""

    def __init__(self, folder: Path, count: int, undo: contextlib.ExitStack) -> None:
        self.folder = folder
        self.scratch = folder / "scratch"
        """The same path, but another folder, on each host."""
        self.names = [f"h{number}" for number in range(1, count + 1)]
        self.switch = Machine(undo)
        self.machines: dict[str, Machine] = {}
        self._undo = undo
        self.scratch.mkdir(parents=True)
        self.switch.run("ip link add br0 up type bridge")
        (folder / "names").write_text("127.0.0.1 localhost\n")
        _write_script(folder / "remote-shell", _REMOTE_SHELL.format(folder=shlex.quote(str(folder))))
        for host in self.names:
            self._add_host(host)

    def plug_in(self, name: str) -> Machine:
        """Another machine, which the others know by that name."""
        machine = self.machines[name] = Machine(self._undo)
        address = f"10.77.0.{len(self.machines)}"
        with (self.folder / "names").open("a") as names:
            print(address, name, file=names)
        self.switch.run(
            f"ip link add name {name} type veth peer name eth0 netns {machine.pid}",
            f"ip link set dev {name} master br0 up",
        )
        machine.run(
            f"hostname {name}",
            "mount -t sysfs sysfs /sys",  # MPI looks for the network there.
            _bind(self.folder / "names", Path("/etc/hosts")),
            f"ip address add {address}/24 dev eth0",
            "ip link set eth0 up",
            "ip link set lo up",
        )
        return machine

    def _add_host(self, host: str) -> None:
        machine = self.plug_in(host)
        for name in ("shm", "scratch"):
            self.own(host, name).mkdir(parents=True)
        self.own(host, "boot_id").write_text(f"{uuid.uuid4()}\n")
        machine.run(
            _bind(self.own(host, "shm"), Path("/dev/shm")),
            _bind(self.own(host, "scratch"), self.scratch),
            # UCX takes hosts with the same one for one machine, and goes round the links through shared memory.
            _bind(self.own(host, "boot_id"), Path("/proc/sys/kernel/random/boot_id")),
        )
        _write_script(self.own(host, "enter"), _ENTER.format(pid=machine.pid))

    def on(self, host: str) -> list[str]:
        """The words that run a command there."""
        return [str(self.own(host, "enter"))]

    def own(self, host: str, name: str) -> Path:
        """A host's `scratch` or `shm`, as seen from outside."""
        return self.folder / host / name

    def environment(self, mpi: str = "MPICH") -> dict[str, str]:
        """What makes `-n` use that MPI, and makes that MPI reach the hosts."""
        shell = str(self.folder / "remote-shell")
        if mpi == "MPICH":
            return {"HYDRA_LAUNCHER_EXEC": shell}
        settings = {"plm_rsh_agent": shell, "pml": "ob1", "btl": "self,tcp"}
        return {
            "MPI4PY_LIBMPI": "libmpi.so.40",
            **{f"OMPI_MCA_{key}": text for key, text in settings.items()},
        }

    def limit_links(self, bytes_per_second: float) -> None:
        """Of each host, each way."""
        for host in self.names:
            self.machines[host].run(rate_limit("eth0", bytes_per_second))
            self.switch.run(rate_limit(host, bytes_per_second))
        self.shorten_queues()

    def shorten_queues(self) -> None:
        """For the connections that are made from now on."""
        for machine in self.machines.values():
            machine.run(f"echo {_TCP_WINDOWS} >/proc/sys/net/ipv4/tcp_rmem")

    def processes(self, host: str) -> list[int]:
        return self.machines[host].processes()

    def lose(self, host: str) -> None:
        """The link goes first, so that no peer is told."""
        self.machines[host].run("ip link set eth0 down")
        self.machines[host].kill_processes()


@contextlib.contextmanager
def namespace_hosts(work: Path, count: int) -> Iterator[Hosts]:
    """Their files are in a temporary folder under `work`."""
    if os.geteuid():
        raise ResourceError("only root can make network namespaces.")
    require_programs(*PROGRAMS)
    with tempfile.TemporaryDirectory(prefix="hosts-", dir=work) as folder, contextlib.ExitStack() as undo:
        yield Hosts(Path(folder).absolute(), count, undo)


def require_programs(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise ResourceError(f"this needs {', '.join(missing)}. .ci/run names their Debian packages.")


def rate_limit(device: str, bytes_per_second: float) -> str:
    """The command that slows what leaves by a device."""
    return f"tc qdisc replace dev {device} root tbf rate {bytes_per_second:.0f}bps {_QUEUE}"


def _bind(source: Path, target: Path) -> str:
    return shlex.join(["mount", "--bind", str(source), str(target)])


def _write_script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)
