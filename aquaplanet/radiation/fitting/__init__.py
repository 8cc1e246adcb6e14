"""Fits the radiation coefficients to RRTMG and scores them. Needs climt; the host never imports this."""
