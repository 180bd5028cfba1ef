"""Starting, following and ending a job's ranks, on hosts and under Slurm."""
