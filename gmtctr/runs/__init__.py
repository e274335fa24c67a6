"""The run folder, and scoring from it."""
