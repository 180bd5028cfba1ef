"""Writing batch scripts, in which users' text stays text."""

import math
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mpiseq.errors import Stopped, UsageError
from mpiseq.launch import slurm
from mpiseq.launch.slurm import Allocation, environment
from mpiseq.system import launch

# Slurm may send the signal up to a minute early, but not late.
_SECONDS_OF_NOTICE = 120

# `mpiseq submit` has seen to both of these. They are for a script that is given to sbatch by hand.
_GUARDS = """\
# sbatch lets these variables beat the lines above.
for name in {overrides}; do
    [[ ${{!name+set}} ]] && echo "mpiseq: warning: $name overrides this script's #SBATCH lines." >&2
done
# A job that was submitted from within another inherits these.
unset "${{!SLURM_STEP@}}" "${{!SLURM_CPU_BIND@}}" SLURM_DISTRIBUTION SRUN_CPUS_PER_TASK
unset "${{!PMIX_SERVER@}}" PMIX_{{NAMESPACE,RANK}} PMI_{{FD,JOBID,RANK,SIZE}}
[[ $SLURM_MEM_PER_NODE && -z $SBATCH_MEM_PER_CPU ]] && unset SLURM_MEM_PER_{{CPU,GPU}}
"""
_JOB = """\
requeues={requeues}
if ((${{SLURM_RESTART_COUNT:-0}} > requeues)); then
    echo "mpiseq: requeued more than $requeues times. Submit the job again to resume it." >&2
    exit {stopped}
fi
export {command_variable}=$SLURM_JOB_ID  # A requeued job does not repeat --restart.
# What the files of options held when the job was submitted. It does not read them again.
{exports}

{command} &
job=$!
resume=
trap 'resume=yes; kill -USR1 $job' USR1  # The time limit is near.
trap '{on_term}kill -TERM $job' TERM
while kill -0 $job 2>/dev/null; do wait $job; done  # A signal ends `wait` early.
wait $job
status=$?
{after}
# A cancelled job is no longer RUNNING, and nor is one that Slurm itself has requeued.
if [[ $resume ]] && ((status == {stopped} || status > 128)) && ((${{SLURM_RESTART_COUNT:-0}} < requeues)) &&
    [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
"""
_ASK_ABOUT_PREEMPTION = """
# Notice of pre-emption may reach the ranks alone.
[[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --Format=PreemptTime) == [0-9]* ]] && resume=yes
"""


class Script(NamedTuple):
    text: str
    options: Sequence[str]
    """Those of its #SBATCH lines."""


@dataclass(frozen=True)
class Batch:
    out: Path
    sbatch_options: Sequence[str]
    requeues: int
    preemptible: bool

    def job_script(self, words: Sequence[str], variables: Mapping[str, str], size: Allocation) -> Script:
        # Just after the command's name, as its last words may follow a `--`.
        sized = [words[0], "-n", str(size.ranks), "--threads", str(size.threads), *words[1:]]
        notice = min(_SECONDS_OF_NOTICE, int(size.seconds / 4))
        body = _JOB.format(
            requeues=self.requeues,
            stopped=Stopped.exit_status,
            command_variable=launch.COMMAND,
            exports="\n".join(f"export {name}={_quote(value)}" for name, value in variables.items()),
            command=_mpiseq(sized),
            on_term="resume=yes; " * self.preemptible,
            after=_ASK_ABOUT_PREEMPTION * self.preemptible,
        )
        return self._script(body, size, "--no-kill", f"--signal=B:USR1@{notice}")

    def index_script(self, words: Sequence[str], size: Allocation) -> Script:
        return self._script(f"exec {_mpiseq([*words, '--threads', str(size.threads)])}\n", size)

    def _script(self, body: str, size: Allocation, *flags: str) -> Script:
        logs = str(self.out.absolute() / "logs")
        # No directive can hold a line break, and a backslash would turn %j off.
        can_be_named = logs.isprintable() and "\\" not in logs
        options = [
            f"--job-name={slurm.job_name(self.out)}",
            f"--partition={size.partition}",
            f"--nodes={size.nodes}",
            f"--ntasks-per-node={size.ranks_per_node}",
            f"--cpus-per-task={size.threads + size.idle_cpus}",
            *([f"--mem={math.ceil(size.node_memory / 2**20)}M"] if size.node_memory else []),
            f"--time={math.ceil(size.seconds / 60)}",
            f"--output={logs.replace('%', '%%')}/slurm-%j.log" if can_be_named else "--output=/dev/null",
            "--open-mode=append",
            "--export=ALL",
            "--requeue",
            *flags,
            *self.sbatch_options,
        ]
        lines = ["#!/bin/bash", *map(_directive, options), ""]
        if not can_be_named:
            lines.append(f'exec >>{_quote(logs)}/"slurm-$SLURM_JOB_ID.log" 2>&1')
        overrides = ",".join(name.removeprefix("SBATCH_") for name in environment.OVERRIDES)
        lines.append(_GUARDS.format(overrides=f"SBATCH_{{{overrides}}}"))
        return Script("\n".join([*lines, f"cd {_quote(str(Path.cwd()))} || exit 1", body]), options)


def _mpiseq(words: Sequence[str]) -> str:
    return " ".join(map(_quote, [sys.executable, "-m", "mpiseq", *words]))


def _quote(word: str) -> str:
    """For bash, on one line: sbatch refuses a script with a DOS line break, even between quotes."""
    if word.isprintable():
        return shlex.quote(word)
    return (
        "$'" + re.sub(rb"[^\w /.=-]", lambda byte: b"\\x%02x" % byte[0][0], os.fsencode(word)).decode() + "'"
    )


def _directive(option: str) -> str:
    """sbatch has its own quoting: it expands nothing, and a backslash escapes even between quotes."""
    if not option.isprintable():
        raise UsageError(f"the sbatch option {option!r} has a character that a batch script cannot hold.")
    if re.search(r"""[\s"'#\\]""", option):
        option = '"' + re.sub(r'["\\]', r"\\\g<0>", option) + '"'
    return f"#SBATCH {option}"
