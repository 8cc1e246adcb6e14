"""The host's files: history, checkpoints and initial states."""
