#!/bin/bash
# A human exome, from paired reads to a BAM and a VCF of the capture kit's targets.
#
#     sbatch --partition=NAME --account=NAME exome.sbatch REF R1 R2 TARGETS.bed OUT
#
# `mpiseq submit` writes such a script by itself. Copy this one to set things by hand.
# Run `mpiseq index REF` first, or all but one of the ranks wait while the index is built.

# An exome is too little work for a second node.
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
# Per node: 10.1 GiB for the index of a human genome, and 1 GiB for each thread.
#SBATCH --mem=20G
#SBATCH --time=1:00:00
# Slurm does not end the job when a node fails, so mpiseq resumes on the others.
#SBATCH --no-kill
# Two minutes before the time limit, this script stops the job and requeues it.
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Load your MPI module and activate the environment that has mpiseq here.

# A job that was submitted from a task of srun inherits these, and its own srun would fail.
unset "${!SLURM_STEP@}" "${!SLURM_CPU_BIND@}" "${!PMIX_SERVER@}" PMIX_{NAMESPACE,RANK} PMI_{FD,JOBID,RANK,SIZE}
[[ $SLURM_MEM_PER_NODE ]] && unset SLURM_MEM_PER_CPU

requeues=5
export MPISEQ_COMMAND=$SLURM_JOB_ID  # A requeued job does not repeat --restart.

# Reads are aligned to the whole genome, and the BAM keeps them all. Only the padded targets are called.
python -m mpiseq run -n "$SLURM_NTASKS" --threads "$SLURM_CPUS_PER_TASK" \
    -r "${1:?REF}" -1 "${2:?R1}" -2 "${3:?R2}" --targets "${4:?TARGETS}" --target-padding 100 -o "${5:?OUT}" &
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
