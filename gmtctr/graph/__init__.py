"""The timed heterogeneous graph, and what a row may read of it."""
