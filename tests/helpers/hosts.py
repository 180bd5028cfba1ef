"""Hosts in network namespaces, joined to each other alone. Each has its own name, /dev/shm and scratch."""

import contextlib
import os
import secrets
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.helpers.support import require

NAMES = ("h1", "h2", "h3")

# Stands in for ssh. Like it, this passes no environment on, starts elsewhere, and fails if the link is down.
_REMOTE_SHELL = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
ip -n {prefix}-$host link show eth0 up 2>/dev/null | grep -q . || {{ echo "No route to $host" >&2; exit 255; }}
cd /
exec {enter} $host env -i PATH=/usr/sbin:/usr/bin:/bin HOME={folder} sh -c "$*"
"""
_ENTER = """#!/bin/sh
exec ip netns exec {prefix}-$1 unshare --uts sh -ec '
    folder=$0 host=$1; shift
    hostname $host
    mount --bind "$folder/names" /etc/hosts
    mount --bind "$folder/$host/shm" /dev/shm
    mount --bind "$folder/$host/scratch" "$folder/scratch"
    exec "$@"' {folder} "$@"
"""


def ip(words):
    return subprocess.run(["ip", *words.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


class Hosts:
    def __init__(self, folder):
        self.folder = folder
        self.scratch = folder / "scratch"
        """The same path, but another folder, on each host."""
        self._prefix = f"mpiseq{secrets.token_hex(4)}"

    def on(self, host):
        """The words that run a command there."""
        return [str(self.folder / "enter"), host]

    def own(self, host, name):
        """A host's `scratch` or `shm`, as seen from outside."""
        return self.folder / host / name

    def environment(self, mpi):
        """What makes `-n` use that MPI, and makes that MPI reach the hosts."""
        shell = str(self.folder / "remote-shell")
        if mpi == "MPICH":
            return {"HYDRA_LAUNCHER_EXEC": shell}
        require("mpiexec.openmpi")
        settings = {"plm_rsh_agent": shell, "pml": "ob1", "btl": "self,tcp"}
        return {
            "MPI4PY_LIBMPI": "libmpi.so.40",
            **{f"OMPI_MCA_{key}": text for key, text in settings.items()},
        }

    def processes(self, host):
        return list(map(int, ip(f"netns pids {self._prefix}-{host}").split()))

    def lose(self, host):
        """The link goes first, so that no peer is told."""
        ip(f"-n {self._prefix}-{host} link set eth0 down")
        self._kill_processes(host)

    def _kill_processes(self, host):
        for pid in self.processes(host):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def build(self, undo):
        switch = f"{self._prefix}-switch"
        ip(f"netns add {switch}")
        undo.callback(ip, f"netns delete {switch}")
        ip(f"-n {switch} link add br0 up type bridge")
        names = ["127.0.0.1 localhost\n"]
        for number, host in enumerate(NAMES, 1):
            space = f"{self._prefix}-{host}"
            ip(f"netns add {space}")
            undo.callback(ip, f"netns delete {space}")
            undo.callback(self._kill_processes, host)
            ip(f"-n {space} link add eth0 type veth peer name port{number} netns {switch}")
            ip(f"-n {switch} link set port{number} master br0 up")
            ip(f"-n {space} address add 10.77.0.{number}/24 dev eth0")
            ip(f"-n {space} link set eth0 up")
            ip(f"-n {space} link set lo up")
            names.append(f"10.77.0.{number} {host}\n")
            for name in ("shm", "scratch"):
                self.own(host, name).mkdir(parents=True)
        self.scratch.mkdir()
        (self.folder / "names").write_text("".join(names))
        paths = {"folder": shlex.quote(str(self.folder)), "enter": shlex.quote(str(self.folder / "enter"))}
        for name, script in (("enter", _ENTER), ("remote-shell", _REMOTE_SHELL)):
            Path(self.folder, name).write_text(script.format(prefix=self._prefix, **paths))
            Path(self.folder, name).chmod(0o755)


@pytest.fixture
def hosts(tmp_path_factory):
    if os.geteuid():
        pytest.skip("only root can make network namespaces")
    for program in ("ip", "unshare", "mount", "hostname"):
        require(program)
    with contextlib.ExitStack() as undo:
        made = Hosts(tmp_path_factory.mktemp("hosts"))
        made.build(undo)
        yield made
