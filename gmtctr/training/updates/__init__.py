"""The parts of a step: its objective, its learning rate, and updates of large tables."""
