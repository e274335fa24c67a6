"""Compiled kernels for the CPU, and the PyTorch functions that call them."""
