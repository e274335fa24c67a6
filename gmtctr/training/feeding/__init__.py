"""Which rows each step trains on, and their batches."""
