"""Labels in time: reading them, attributing events, and the rows whose window is open."""
