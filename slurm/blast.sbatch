#!/bin/bash
# A BLAST+ search, spread over several nodes and merged into OUT/results.out.gz.
#
#     sbatch --partition=NAME --account=NAME blast.sbatch PROGRAM QUERIES DB OUT [more options of mpiseq blast]
#
# `mpiseq submit` writes such a script by itself. Copy this one to set things by hand.
# `mpiseq blast --estimate` predicts the core-hours, from which the nodes and the time follow.

# A node's searches share the database's pages, so one rank can have all its cores.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
# All of each node's. With less than the database takes, every batch reads it from disk again.
#SBATCH --mem=0
#SBATCH --time=12:00:00
# Slurm does not end the job when a node fails, so mpiseq resumes on the others.
#SBATCH --no-kill
# Two minutes before the time limit, this script stops the job and requeues it.
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Load your MPI and BLAST+ modules, set BLASTDB, and activate the environment that has mpiseq here.

# A job that was submitted from a task of srun inherits these, and its own srun would fail.
unset "${!SLURM_STEP@}" "${!SLURM_CPU_BIND@}" "${!PMIX_SERVER@}" PMIX_{NAMESPACE,RANK} PMI_{FD,JOBID,RANK,SIZE}
[[ $SLURM_MEM_PER_NODE ]] && unset SLURM_MEM_PER_CPU

requeues=5
export MPISEQ_COMMAND=$SLURM_JOB_ID  # A requeued job does not repeat --restart.

# Add --scratch with a node-local folder, and the database is copied there once on each node.
python -m mpiseq blast -n "$SLURM_NTASKS" --threads "$SLURM_CPUS_PER_TASK" \
    --program "${1:?PROGRAM}" --query "${2:?QUERIES}" --db "${3:?DB}" -o "${4:?OUT}" "${@:5}" &
job=$!

resume=
trap 'resume=yes; kill -USR1 $job' USR1
trap 'kill -TERM $job' TERM
while kill -0 $job 2>/dev/null; do wait $job; done  # A signal ends `wait` early.
wait $job
status=$?

# 75 means stopped and resumable. Without the signal it is a full disk or scancel, which need a person.
if [[ $resume ]] && ((status == 75 && ${SLURM_RESTART_COUNT:-0} < requeues)) &&
    [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
