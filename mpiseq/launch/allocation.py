"""The Slurm allocation that this process is in, and what its `srun` can do."""

import os
import re
import shutil
import sys
from collections.abc import Sequence

from mpiseq.engine import library
from mpiseq.launch import slurm
from mpiseq.launch.hosts import ANSWER, failed_probes
from mpiseq.system.children import run_tool

# Higher numbers mark the steps that run a batch script or salloc's shell, from which srun works as usual.
_LAST_ORDINARY_STEP = 0xFFFFFFF0
# Python and MPI may load slowly from a shared disk.
_MINUTES_TO_JOIN = 1


def can_start_steps() -> bool:
    """Whether this is an allocation's script or shell. A task of srun already holds the step's processors."""
    step = os.environ.get("SLURM_STEP_ID", "")
    is_task = step.isdecimal() and int(step) <= _LAST_ORDINARY_STEP
    is_allocated = {"SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_JOB_CPUS_PER_NODE"} <= os.environ.keys()
    return is_allocated and not is_task and shutil.which("srun") is not None


def cpus_by_node() -> dict[str, int]:
    nodes = run_tool(["scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]]).decode().split()
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_JOB_CPUS_PER_NODE"])  # Such as 72(x2),36.
    cpus = [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
    return dict(zip(nodes, cpus, strict=True))


def cpus_per_task() -> int | None:
    """What the allocation asked for, which srun does not inherit in Slurm 22.05."""
    return int(os.environ.get("SRUN_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_PER_TASK") or 0) or None


def working_mpi_plugin(usual: Sequence[str]) -> str | None:
    """The user's or the site's, or else the first of the `usual` ones, under which two ranks find each other."""
    named = os.environ.get("SLURM_MPI_TYPE")
    default = None if named else slurm.configuration().get("MpiDefault")
    chosen = named or (None if default in ("none", "(null)") else default)
    for plugin in dict.fromkeys(filter(None, [chosen, *usual])):
        flags = [
            f"--mpi={plugin}",
            "--overcommit",
            "--cpus-per-task=1",
            "--kill-on-bad-exit=1",
            "--export=ALL",
        ]
        step = trial_step(*flags, f"--time={_MINUTES_TO_JOIN}", tasks=2, program=library.TRIAL)
        if not (failures := failed_probes({plugin: step}, 60 * _MINUTES_TO_JOIN)):
            return plugin
        # srun sets the variable too, and interactive shells start with --mpi=none.
        if plugin == named and plugin != "none":
            print(
                f"mpiseq: warning: MPI does not start with SLURM_MPI_TYPE={plugin}: {failures[plugin]}",
                file=sys.stderr,
            )
    return None


def trial_step(*flags: str, tasks: int = 1, program: Sequence[str] = ANSWER) -> list[str]:
    return [
        "srun",
        *flags,
        "--overlap",
        "--nodes=1",
        f"--ntasks={tasks}",
        f"--ntasks-per-node={tasks}",
        *program,
    ]
