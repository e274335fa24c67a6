"""Models that read the fields of a row."""
