"""A real Slurm with what sites add: accounts, QOS, limits, a default for MPI, and users' variables."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.helpers import jobs
from tests.helpers import slurm as fixtures
from tests.helpers.jobs import MPISEQ, OPEN_MPI
from tests.helpers.support import require

slurm = fixtures.slurm

# Were it not for their rules, each of these would be chosen before `long` and `any`.
SITE = """\
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
MaxMemPerNode=6000
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherParams=OverMemoryKill
JobAcctGatherFrequency=task=1
PartitionName=any Nodes={host}
PartitionName=DEFAULT Nodes={host} MaxTime=300
PartitionName=theirs AllowAccounts=other
PartitionName=unkind DenyAccounts=lab,other
PartitionName=urgent AllowQos=high
PartitionName=picky DenyQos=normal,high
PartitionName=club AllowGroups=daemon
PartitionName=reserved ReqResv=YES
PartitionName=remote AllocNodes=elsewhere
PartitionName=draining State=DRAIN
PartitionName=wide MinNodes=2
PartitionName=DEFAULT Hidden=YES
PartitionName=per_cpu MaxMemPerCPU=600
PartitionName=per_node MaxMemPerNode=1500 MaxCPUsPerNode=2
PartitionName=capped QOS=brief
"""
ACCOUNTS = (
    "add qos high Flags=OverPartQOS MaxWall=100",
    "add qos brief MaxWall=10 MaxTRES=cpu=3,mem=2G",
    "add account lab,other",
    "add user root account=lab,other qos=normal,high DefaultQOS=normal MaxWall=500",
    "modify user root set DefaultAccount=lab",
)


@pytest.fixture(scope="module")
def pmix():
    """The plugin's name with its version, which mpiseq would never try by itself."""
    plugins = sorted(Path("/usr/lib").glob("*/slurm-wlm/mpi_pmix_v*.so"))
    return plugins[-1].stem.removeprefix("mpi_") if plugins else pytest.skip("Slurm has no PMIx plugin")


@pytest.fixture(scope="module")
def cluster(pmix):
    with fixtures.one_node_slurm(f"MpiDefault={pmix}\n{SITE}", ACCOUNTS) as slurm:
        yield slurm


@pytest.fixture
def job(tmp_path):
    """Of unknown length, so it asks for up to a day. Each of its results lists its environment."""
    (tmp_path / "in").mkdir()
    for name in "abcd":
        (tmp_path / "in" / name).write_text(name)
    return ["--", "map", "--command", "env", "-o", tmp_path / "out", tmp_path / "in"]


@pytest.fixture
def plan(slurm, job):
    """Gives the directives of a dry run, and what it says."""

    def plan(*options):
        done = slurm.mpiseq("submit", "--dry-run", *options, *job)
        return dict(re.findall(r"^#SBATCH --([\w-]+)=(.*)", done.stdout, re.MULTILINE)), done.stderr

    return plan


@pytest.mark.parametrize(
    ("options", "env", "partition"),
    [
        ((), {}, "long"),
        ((), {"SBATCH_ACCOUNT": "other"}, "theirs"),
        (("--sbatch=--qos=high",), {"SBATCH_PARTITION": "picky,urgent"}, "urgent"),
    ],
)
def test_the_partition_is_open_to_the_job_and_the_default_wins_a_tie(
    slurm, small, tmp_path, options, env, partition
):
    words = ["run", *jobs.reads_of(small), "--index-dir", tmp_path, "-o", tmp_path / "out"]
    done = slurm.mpiseq("submit", "--dry-run", *options, "--", *words, env=env)
    assert set(re.findall(r"--partition=(.*)", done.stdout)) == {partition}
    assert f"Partition {partition}:" in done.stderr and "never start" not in done.stderr


def test_a_closed_partition_that_is_named_gets_a_warning(plan):
    assert "AllowAccounts=other, so the job may never start" in plan("-p", "theirs")[1]


@pytest.mark.parametrize(
    ("options", "cpus", "memory", "minutes"),
    [
        (("-p", "per_cpu"), 4, "2400M", "300"),
        (("-p", "per_cpu", "-n", 1, "-c", 1, "--mem", "1G"), 2, "1024M", "300"),
        (("-p", "per_node"), 2, "1500M", "300"),
        (("-p", "capped"), 3, "2048M", "10"),
        (("-p", "capped", "-q", "high"), 3, "2048M", "100"),
    ],
)
def test_the_size_is_one_that_starts(slurm, plan, options, cpus, memory, minutes):
    asked, _ = plan(*options)
    assert int(asked["ntasks-per-node"]) * int(asked["cpus-per-task"]) == cpus
    assert (asked["mem"], asked["time"]) == (memory, minutes)
    asked["output"] = "/dev/null"
    number = slurm.run("sbatch", "--parsable", "--wrap=true", *(f"--{k}={v}" for k, v in asked.items()))
    slurm.wait_for(number, "COMPLETED")
    assert slurm.field(number, "NumCPUs") == str(cpus)


@pytest.mark.parametrize(
    ("options", "env", "reasons"),
    [
        (("-p", "per_cpu", "--mem", "3G"), {}, ["0.6 GiB for each CPU"]),
        (
            (),
            {"SBATCH_MEM_PER_NODE": "7G"},
            ["5.9 GiB", "500 minutes", "closed by AllowQos=high", "SBATCH_MEM_PER_NODE"],
        ),
    ],
)
def test_a_size_that_would_wait_for_ever_is_refused(slurm, job, options, env, reasons):
    said = slurm.mpiseq("submit", *options, *job, env=env, status=1).stderr
    assert [reason for reason in ["no partition fits", *reasons] if reason not in said] == []


def test_a_job_from_a_task_of_another_gets_its_flags_and_nothing_of_that_job(slurm, job, tmp_path):
    variables = {
        "SBATCH_PARTITION": "theirs",
        "SBATCH_TIMELIMIT": "2",
        "SBATCH_MEM_PER_NODE": "100",
        "SBATCH_ACCOUNT": "other",
        "SBATCH_QOS": "high",
        "SBATCH_CONSTRAINT": "absent",
        "SBATCH_ARRAY_INX": "1-3",
        "SBATCH_NO_REQUEUE": "1",
        "SBATCH_EXPORT": "NONE",
        "SBATCH_ERROR": "/dev/null",
        "SBATCH_WAIT": "1",
        "SLURM_PMIX_TIMEOUT": "77",
        "SLURM_TMPDIR": "/gone/with/its/job",
    }
    flags = ["-p", "any", "-t", 30, "--mem", "1G", "-A", "lab", "-q", "normal", "-n", 2, "-c", 1]
    submit = shlex.join(map(str, [*MPISEQ, "submit", *flags, "--sbatch=--constraint=", *job]))
    step = ["srun", "-n2", "--mpi=pmi2", "--mem-per-cpu=700", "--cpu-bind=none"]
    number = slurm.run(*step, "bash", "-c", f"((SLURM_PROCID)) || {submit}", env=variables)
    names = ("Partition", "TimeLimit", "MinMemory", "Account", "QOS", "ArrayTaskID", "Requeue")
    assert [slurm.field(number, name) for name in names] == [
        "any",
        "30:00",
        "1G",
        "lab",
        "normal",
        "N/A",
        "1",
    ]

    slurm.wait_for(number, "COMPLETED", "FAILED")
    log = (tmp_path / "out" / "logs" / f"slurm-{number}.log").read_text()
    assert slurm.field(number, "State") == "COMPLETED" and "warning" not in log and log
    seen = (tmp_path / "out" / "a.out").read_text()
    assert "SLURM_PMIX_TIMEOUT=77" in seen and "SLURM_TMPDIR" not in seen and "SLURM_MEM_PER_CPU" not in seen


def test_a_script_that_is_submitted_by_hand_sheds_the_step_and_names_what_overrides_it(slurm, job, tmp_path):
    variables = {"SBATCH_TIMELIMIT": "20"}
    dry = slurm.mpiseq("submit", "--dry-run", "-n", 2, "-c", 1, "--mem", "1G", *job, env=variables)
    assert "#SBATCH --time=20\n" in dry.stdout and "unset SBATCH_TIMELIMIT" in dry.stderr
    (tmp_path / "out" / "logs").mkdir(parents=True)
    (tmp_path / "job.sbatch").write_text(dry.stdout)
    submit = f"((SLURM_PROCID)) || sbatch --parsable {tmp_path}/job.sbatch"
    step = ["srun", "-n2", "--mpi=pmix", "--mem-per-cpu=700"]
    number = slurm.run(*step, "bash", "-c", submit, env=variables)
    slurm.wait_for(number, "COMPLETED", "FAILED")
    log = (tmp_path / "out" / "logs" / f"slurm-{number}.log").read_text()
    assert slurm.field(number, "State") == "COMPLETED", log
    assert "MPI does not start with SLURM_MPI_TYPE=pmix" in log
    assert "SBATCH_TIMELIMIT overrides" in log and jobs.run_json(tmp_path / "out")["ranks"] == 2


def test_the_sites_plugin_is_taken_if_ranks_find_each_other_under_it(slurm, pmix):
    require("mpiexec.openmpi")
    choose = "from mpiseq.launch.launchers import Launcher; print(Launcher.choose(1, {}).srun_plugin)"
    cases = [OPEN_MPI, OPEN_MPI | {"SLURM_MPI_TYPE": "pmix"}, {}, {"SLURM_MPI_TYPE": "none"}]
    # Under `none`, each rank starts well, but alone. The MPICH of pip has no PMIx.
    commands = [["env", *(f"{k}={v}" for k, v in env.items()), sys.executable, "-c", choose] for env in cases]
    allocation = ["salloc", "--quiet", "--ntasks-per-node=1", "--mem=1G"]
    chosen = slurm.run(*allocation, "bash", "-c", "\n".join(map(shlex.join, commands)))
    assert chosen.split() == [pmix, "pmix", "pmi2", "pmi2"]


def test_a_step_that_slurm_kills_for_its_memory_is_not_launched_again(slurm, tmp_path):
    (tmp_path / "a").touch()
    hog = shlex.join([sys.executable, "-c", "import time; held = b'x' * (600 << 20); time.sleep(200)"])
    words = ["map", "-n", 1, "--command", hog, "-o", tmp_path / "out", tmp_path / "a"]
    launcher = [*slurm.enter, "SLURM_MPI_TYPE=pmi2", "salloc", "--quiet", "--mem=500"]
    said = jobs.mpiseq(*words, launcher=launcher, status=1).stderr
    assert "exceeded memory limit" in said and "resuming" not in said
    assert "memory ran out. Lower --memory" in said
    assert "memory ran out" in slurm.mpiseq("status", tmp_path / "out", status=1).stdout
