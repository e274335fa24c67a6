"""The typed batch, and the loader that fills it."""
