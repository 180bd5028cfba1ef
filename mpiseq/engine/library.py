"""Loading the MPI library, and checking that it belongs with the launcher."""

import os
import re
import sys
from pathlib import Path
from types import ModuleType

from mpiseq.errors import ResourceError, UsageError

# What Open MPI's launcher, Hydra and srun tell the processes that they start.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_LOCAL_RANK_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")

TRIAL = (sys.executable, "-c", "from mpiseq.engine import library; library.initialise().Finalize(); print(1)")
"""A command that only starts MPI, and answers. It fails if its launcher's processes do not find each other."""


def is_launched() -> bool:
    return any(name in os.environ for name in (*_SIZE_VARIABLES, "PMIX_RANK"))


def is_under_hydra() -> bool:
    return "MPI_LOCALNRANKS" in os.environ


def launched_size() -> int:
    """How many processes the launcher started; 1 without a launcher."""
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)


def launched_on_node() -> int:
    """How many of them are on this host, taking srun to spread them evenly."""
    if count := os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") or os.environ.get("MPI_LOCALNRANKS"):
        return int(count)
    return -(-launched_size() // int(os.environ.get("SLURM_STEP_NUM_NODES", 1)))


def refuse_second_launcher() -> None:
    if launched_size() > 1:
        raise UsageError("-n starts the ranks itself. Leave it out under mpirun or srun.")


def launched_rank() -> int:
    """This process's number according to the launcher, which is known even when MPI cannot start."""
    return next((int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ), 0)


def is_first_on_host() -> bool:
    return not any(int(os.environ.get(name, 0)) for name in _LOCAL_RANK_VARIABLES)


def load() -> ModuleType:
    """mpi4py's MPI module, not yet initialised."""
    import mpi4py

    # mpi4py prefers an MPICH that pip installed, which cannot work under the system's Open MPI launcher.
    if "OMPI_COMM_WORLD_SIZE" in os.environ and Path(sys.prefix, "lib", "libmpi.so.12").exists():
        os.environ.setdefault("MPI4PY_LIBMPI", "libmpi.so.40")
    mpi4py.rc(initialize=False, finalize=False)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ResourceError(
            f"no usable MPI library ({str(error).splitlines()[0]}). "
            "Load your cluster's MPI module, or run `pip install mpich`."
        ) from error
    return MPI


def vendor() -> tuple[str, str]:
    """The MPI library's name and version."""
    name, version = load().get_vendor()
    return name, ".".join(map(str, version))


def initialise() -> ModuleType:
    """Start MPI. Refuses a launcher whose processes would each run the whole job alone."""
    mpi = load()
    if "OMPI_COMM_WORLD_SIZE" in os.environ and vendor()[0] == "MPICH":
        raise _mismatch("it is Open MPI's")
    mpi.Init_thread(mpi.THREAD_FUNNELED)
    if mpi.COMM_WORLD.size == 1 < launched_size():
        mpi.Finalize()
        raise _mismatch(f"its {launched_size()} processes each see a world of one rank")
    mpi.COMM_WORLD.Barrier()
    _unlink_own_segments()
    return mpi


def _unlink_own_segments() -> None:
    """MPICH leaves its shared memory behind unless it is finalised. Once all ranks have it, it needs no name."""
    for name in set(
        re.findall(rb"/dev/shm/mpich_shm_\w+$", Path("/proc/self/maps").read_bytes(), re.MULTILINE)
    ):
        Path(os.fsdecode(name)).unlink(missing_ok=True)


def _mismatch(symptom: str) -> UsageError:
    return UsageError(
        f"the launcher does not match the MPI library, {' '.join(vendor())}: {symptom}. Use that library's "
        "own mpiexec, or `mpiseq ... -n RANKS`. With srun, pass --mpi=pmi2 for most builds of MPICH, and "
        "--mpi=pmix for the others and for Open MPI."
    )
