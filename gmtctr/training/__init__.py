"""Fitting models, and turning a job into a run folder."""
