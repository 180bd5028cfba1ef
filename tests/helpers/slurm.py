"""A real one-node Slurm, in a network namespace of its own."""

import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.helpers import forking, jobs
from tests.helpers.support import require

_CONFIGURATION = """\
ClusterName=test
FirstJobId={first_job}
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=long Nodes={host} Default=YES State=UP
"""
_PLAIN_SITE = """\
SelectTypeParameters=CR_CPU
PartitionName=short Nodes={host} MaxTime=60 State=UP
PartitionName=closed Nodes={host} MaxTime=30 State=DOWN
"""
_ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.sock
AccountingStorageEnforce=limits,qos
"""
_SLURMDBD = """\
DbdHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
"""
_DATABASE = (
    "--no-defaults",
    "--user=root",
    "--debug-no-sync",
    "--innodb-flush-method=nosync",
    "--innodb-log-file-size=8M",
)
# Credentials that were made before a requeue are revoked until this has passed.
_SECONDS_BEFORE_RESTART = 2


@dataclass
class Slurm:
    enter: list[str]
    """Goes before a command that is to reach this Slurm."""

    def run(self, *command, env=None):
        done = subprocess.run(
            [*self.enter, *map(str, command)],
            capture_output=True,
            text=True,
            timeout=jobs.TIMEOUT,
            env=jobs.environment(**env or {}),
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def mpiseq(self, *arguments, status=0, **options):
        done = jobs.mpiseq(*arguments, launcher=self.enter, status=status, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def field(self, job, name):
        return self.run("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={name}:100")

    def wait_for(self, job, *states):
        jobs.wait_for(lambda: time.sleep(0.1) or self.field(job, "State") in states)

    def hasten(self, job):
        """Skip the two minutes that a requeued job waits."""
        self.wait_for(job, "PENDING")
        self.run("scontrol", "update", f"job={job}", f"StartTime=now+{_SECONDS_BEFORE_RESTART}")

    def cancel_all(self):
        self.run("scancel", "--user=root")
        jobs.wait_for(lambda: not self.run("squeue", "--noheader") or time.sleep(0.1))


@contextlib.contextmanager
def one_node_slurm(site=_PLAIN_SITE, accounts=()):
    """`site` is added to slurm.conf. With `accounts`, which are commands of sacctmgr, it has a database."""
    if os.geteuid():
        pytest.skip("starting Slurm needs root")
    for program in ("munged", "slurmctld", "slurmd", "sbatch", "ip", "nsenter", "unshare"):
        require(program)
    for program in ("mariadbd", "slurmdbd") if accounts else ():
        require(program)
    with contextlib.ExitStack() as stack:
        # Not under pytest's folder, as the path of a socket must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        log = stack.enter_context((folder / "log").open("w"))

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder))
            stack.callback(process.terminate)
            return process

        def wait_until(condition, *daemons):
            deadline = time.monotonic() + 60
            while not condition():
                is_well = time.monotonic() < deadline and all(daemon.poll() is None for daemon in daemons)
                assert is_well, (folder / "log").read_text()
                time.sleep(0.1)

        for name in ("state", "spool", "database"):
            (folder / name).mkdir()
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(secrets.token_bytes(128))
        host = socket.gethostname().partition(".")[0]
        configuration = _CONFIGURATION + site + _ACCOUNTING * bool(accounts)
        # MPICH and PMIx name their files by the job's number, so the Slurms of one host must not share any.
        first_job = 1 + 1000 * (os.getpid() % 60_000)
        (folder / "slurm.conf").write_text(
            configuration.format(host=host, folder=folder, first_job=first_job)
        )

        holder = start("unshare", "--net", "sleep", "infinity")
        namespace = Path(f"/proc/{holder.pid}/ns/net")
        wait_until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n", holder)
        slurm = Slurm(["nsenter", f"--net={namespace}", "env", f"SLURM_CONF={folder}/slurm.conf"])
        slurm.run("ip", "link", "set", "lo", "up")
        # getaddrinfo's AI_ADDRCONFIG does not count 127.0.0.1 as an address.
        slurm.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")

        files = {"key-file": "key", "socket": "munge.sock", "pid-file": "munge.pid", "seed-file": "seed"}
        munge = start(*slurm.enter, "munged", "-F", "-f", *(f"--{k}={folder / v}" for k, v in files.items()))
        wait_until((folder / "munge.sock").exists, munge)
        if accounts:
            settings = [*_DATABASE, f"--datadir={folder}/database", f"--socket={folder}/database.sock"]
            slurm.run("mariadb-install-db", *settings, "--skip-test-db", "--force")
            database = start(*slurm.enter, "mariadbd", *settings, "--skip-grant-tables")
            wait_until(lambda: "ready for connections" in (folder / "log").read_text(), database)
            (folder / "slurmdbd.conf").touch(0o600)
            (folder / "slurmdbd.conf").write_text(_SLURMDBD.format(folder=folder))
            keeper = start(*slurm.enter, "slurmdbd", "-D")
            ask = [*slurm.enter, "sacctmgr", "show", "cluster"]
            wait_until(lambda: subprocess.run(ask, capture_output=True).returncode == 0, keeper)
            for command in ("add cluster test", *accounts):
                slurm.run("sacctmgr", "--immediate", *command.split())
        daemons = [start(*slurm.enter, daemon, "-D") for daemon in ("slurmctld", "slurmd")]
        sinfo = [*slurm.enter, "sinfo", "--noheader", "--partition=long", "--format=%T"]
        wait_until(lambda: subprocess.run(sinfo, capture_output=True).stdout == b"idle\n", *daemons)
        stack.callback(slurm.cancel_all)
        stack.enter_context(forking.allowed(jobs.environment(), slurm.enter))
        yield slurm


@pytest.fixture(scope="module")
def cluster():
    with one_node_slurm() as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.cancel_all()
