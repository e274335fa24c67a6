"""The graph's arrays, and how they are built and stored."""
