"""A compact correlated-k, two-stream radiation scheme whose coefficients are fitted to RRTMG."""
