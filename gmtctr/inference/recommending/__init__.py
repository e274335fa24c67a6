"""Lists from the whole catalogue: how they are ordered, asked for, judged and written."""
