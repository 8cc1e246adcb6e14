"""Namelist templates, experiment presets and initial states: data, no code."""
