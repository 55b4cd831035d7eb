"""Numba kernels. A ``*_loops`` module holds compiled loops, and its namesake the autograd around them."""
