"""The graph in the user's own IDs, for PyTorch Geometric and NetworkX."""
