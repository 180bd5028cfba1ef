"""Ranks, the task queue, stages and the checkpoint. Knows no biology, and alone imports mpi4py."""
