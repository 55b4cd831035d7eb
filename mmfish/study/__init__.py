"""Grids of runs over configs and seeds, and their report."""
