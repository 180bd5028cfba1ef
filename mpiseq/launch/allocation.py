"""The Slurm allocation that this process is in, and what its `srun` can do."""

import os
import re
import shutil

from mpiseq.launch.hosts import failed_probes
from mpiseq.system.children import run_tool

# Higher numbers mark the steps that run a batch script or salloc's shell, from which srun works as usual.
_LAST_ORDINARY_STEP = 0xFFFFFFF0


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


def has_mpi_plugin(plugin: str) -> bool:
    """Trying it tells more than `srun --mpi=list`, which names pmix even where its library is missing."""
    return not failed_probes({plugin: trial_step(f"--mpi={plugin}")})


def trial_step(*flags: str) -> list[str]:
    return ["srun", *flags, "--overlap", "--nodes=1", "--ntasks=1", "true"]
