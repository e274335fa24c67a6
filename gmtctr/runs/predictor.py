"""Scores raw rows from a run folder alone."""

from gmtctr.runs.loaded import LoadedRun as Predictor
from gmtctr.runs.loaded import Source

__all__ = ["Predictor", "Source"]
