"""The environment of Slurm's client programs, which a submitted job inherits."""

import os
import re

OVERRIDES = (
    *("SBATCH_JOB_NAME", "SBATCH_PARTITION", "SBATCH_TIMELIMIT", "SBATCH_OVERCOMMIT", "SBATCH_ARRAY_INX"),
    *("SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU", "SBATCH_CLUSTERS"),
    *("SBATCH_OUTPUT", "SBATCH_ERROR", "SBATCH_OPEN_MODE", "SBATCH_EXPORT", "SBATCH_WAIT"),
    *("SBATCH_REQUEUE", "SBATCH_NO_REQUEUE", "SBATCH_NO_KILL", "SBATCH_SIGNAL"),
)
"""These would undo what every batch script of ours asks for, as sbatch ranks variables above directives."""

# A user's defaults, which would hide jobs and nodes.
_FILTERS = ("SQUEUE_", "SINFO_", "SCANCEL_")
# Slurm, sites' prologs and MPI's launchers describe a job in more variables than any list could name.
_OF_A_JOB = re.compile(
    r"(SLURMD?|SRUN|PMIX?|SBATCH_MEM_BIND|OMPI_COMM_WORLD|OMPI_MCA_(ess|orte))(_.*)?|MPI_LOCAL(NRANKS|RANKID)"
    r"|MPISEQ_(STARTER|COMMAND|LAUNCH|RELAUNCH|TERMINAL).*"
)
_OF_THE_SITE_OR_USER = re.compile(
    r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|MPI_TYPE|ACCOUNT|QOS|HINT|TIME_FORMAT|DEBUG_FLAGS|EXIT_\w+)"
    r"|SLURM_PMIX_(?!MAPPING)\w+|PMIX_(MCA_\w+|INSTALL_PREFIX)|PMI_(FANOUT\w*|TIME)"
)


def for_clients() -> dict[str, str]:
    """This process's own, as if it were in no job. sbatch would hand that job's size and step to the new one."""
    is_in_job = "SLURM_JOB_ID" in os.environ

    def is_dropped(name: str) -> bool:
        if is_in_job and _OF_A_JOB.fullmatch(name):
            return not _OF_THE_SITE_OR_USER.fullmatch(name)
        return name in OVERRIDES or name.startswith(_FILTERS)

    return {name: value for name, value in os.environ.items() if not is_dropped(name)}
