"""The launcher, and the flags, that the installed MPI and the cluster need."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mpiseq.engine import library
from mpiseq.errors import ResourceError, UsageError
from mpiseq.launch import allocation
from mpiseq.launch.hosts import ANSWER, failed_probes, is_this_host, spread

_PROGRAMS = {
    "Open MPI": ("mpiexec.openmpi", "mpiexec", "mpirun"),
    "MPICH": ("mpiexec.hydra", "mpiexec.mpich", "mpiexec", "mpirun"),
}
# Which one works depends on how the library was built: the MPICH of Ubuntu 24.04 speaks only PMIx.
_SRUN_PLUGINS = {"Open MPI": ("pmix", "pmi2"), "MPICH": ("pmi2", "pmix")}
_OPEN_MPI_SHELL_VARIABLES = ("PRTE_MCA_plm_ssh_agent", "PRTE_MCA_plm_rsh_agent", "OMPI_MCA_plm_rsh_agent")
# Open MPI forwards its own variables, and the rest of these describe this host.
_NOT_FORWARDED = re.compile(r"(OMPI|PRTE|PMIX|SLURMD?|SSH)_.*|HOSTNAME|DISPLAY|.*\W.*")


@dataclass(frozen=True)
class Launcher:
    ranks: int
    hosts: Mapping[str, int] = field(default_factory=dict)
    """Each host's ranks, from rank 0 on. Empty leaves the choice to mpiexec."""
    allocated_cpus: Mapping[str, int] = field(default_factory=dict)
    """Of each node, in a Slurm allocation."""
    srun_plugin: str | None = None
    """None for mpiexec."""

    @classmethod
    def choose(cls, ranks: int, slots: Mapping[str, int]) -> "Launcher":
        """For the hosts that the user named, or else for the allocation's nodes, or else for this host."""
        if not allocation.can_start_steps():
            return cls(ranks, spread(ranks, slots))
        cpus = allocation.cpus_by_node()
        if strangers := [host for host in slots if host not in cpus]:
            raise UsageError(
                f"this Slurm allocation has no node {', '.join(strangers)}. Leave out --hosts and --hostfile."
            )
        plugin = allocation.working_mpi_plugin(_SRUN_PLUGINS.get(library.vendor()[0], ()))
        return cls(ranks, spread(ranks, slots or cpus), cpus, plugin)

    def describe(self) -> str:
        where = f" on {', '.join(self.hosts)}" if self.hosts else ""
        return f"{self.ranks} rank{'s' * (self.ranks > 1)}{where}"

    def on_reachable_hosts(self) -> "Launcher":
        """The launcher for what is left after a failure. No host gets more ranks, as its memory is taken."""
        lost = failed_probes({host: self._probe(host) for host in self.hosts if not is_this_host(host)})
        reasons = "; ".join(f"{host} ({reason})" for host, reason in lost.items())
        if not lost:
            return self
        if len(lost) == len(self.hosts):
            raise ResourceError(
                f"no host can be reached: {reasons}. Name others, or try again when they are up."
            )
        print(f"mpiseq: warning: going on without {reasons}.", file=sys.stderr, flush=True)
        left = {host: ranks for host, ranks in self.hosts.items() if host not in lost}
        return replace(self, ranks=sum(left.values()), hosts=left)

    def command(self, program: Sequence[str], environment: Mapping[str, str]) -> list[str]:
        """Starts `program` on every rank, where it sees `environment`."""
        start = self._srun() if self.srun_plugin else self._mpiexec(environment)
        return [*start, "-n", str(self.ranks), *program]

    def cpus_per_rank(self) -> int:
        """In a Slurm allocation. 0 if a node has more ranks than processors."""
        share = min(self.allocated_cpus[host] // ranks for host, ranks in self.hosts.items())
        return min(share, allocation.cpus_per_task() or share)

    def _srun(self) -> list[str]:
        # The allocation may outlive a node, but a step that did so would ignore --kill-on-bad-exit.
        flags = [f"--mpi={self.srun_plugin}", "--kill-on-bad-exit=1", "--no-kill=off", "--export=ALL"]
        flags += [f"--nodes={len(self.hosts)}", f"--nodelist={','.join(self.hosts)}"]
        cpus_each = self.cpus_per_rank()
        flags.append(f"--cpus-per-task={cpus_each}" if cpus_each else "--overcommit")
        return ["srun", *flags]

    def _mpiexec(self, environment: Mapping[str, str]) -> list[str]:
        hosts = ",".join(f"{host}:{ranks}" for host, ranks in self.hosts.items())
        if library.vendor()[0] != "Open MPI":
            return [find_mpiexec(environment), *(["-hosts", hosts] if hosts else [])]
        # Binding would confine a rank, its threads and its children to one core.
        flags = ["--bind-to", "none", "--oversubscribe", "--quiet"]
        flags += ["--allow-run-as-root"] if os.geteuid() == 0 else []
        flags += ["--host", hosts] if hosts else []
        # Unlike Hydra and srun, it gives other hosts only the variables that it is told to.
        flags += [word for name in environment if not _NOT_FORWARDED.fullmatch(name) for word in ("-x", name)]
        return [find_mpiexec(environment), *flags]

    def _probe(self, host: str) -> list[str]:
        """A command that reaches the host the way a launch does."""
        if self.allocated_cpus:
            return allocation.trial_step("--mpi=none", f"--nodelist={host}")
        return [*_remote_shell(), host, *ANSWER]


def find_mpiexec(environment: Mapping[str, str]) -> str:
    """The one that belongs to the MPI library."""
    vendor, version = library.vendor()
    # A launcher that pip installed is beside the interpreter, which need not be on PATH.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), environment.get("PATH", "")])
    for name in _PROGRAMS.get(vendor, ("mpiexec", "mpirun")):
        if mpiexec := shutil.which(name, path=search_path):
            return mpiexec
    raise ResourceError(f"the mpiexec of {vendor} {version} is not on PATH. Load that MPI's module.")


def _remote_shell() -> list[str]:
    if library.vendor()[0] != "Open MPI":
        return [os.environ.get("HYDRA_LAUNCHER_EXEC") or "ssh"]
    # Open MPI takes the first of a list that is installed, and each may have arguments.
    setting = next(filter(None, map(os.environ.get, _OPEN_MPI_SHELL_VARIABLES)), "ssh : rsh")
    shells = [words for words in map(str.split, setting.split(":")) if words]
    return next((words for words in shells if shutil.which(words[0])), [setting])
