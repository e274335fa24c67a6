"""Trains a run again on what has come since, compares the two, and promotes the new one."""
