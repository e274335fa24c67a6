"""The compiled attention kernel, and its PyTorch operator."""
