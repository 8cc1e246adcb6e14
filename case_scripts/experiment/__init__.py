"""Experiments: stages of independent tasks, run by a local process pool or as Slurm job arrays."""
