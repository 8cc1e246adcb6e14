"""Fitting the radiation scheme to RRTMG."""
