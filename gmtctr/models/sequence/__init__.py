"""Models that read the user's latest clicks."""
