"""Triton kernels. They have run in Triton's interpreter, and not yet on a GPU."""
