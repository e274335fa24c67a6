"""Scores rows with a finished run."""
