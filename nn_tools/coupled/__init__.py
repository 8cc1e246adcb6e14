"""Scores of coupled runs."""

from nn_tools.coupled.scores import ZonalMean, score_run, zonal_mean

__all__ = ["ZonalMean", "score_run", "zonal_mean"]
