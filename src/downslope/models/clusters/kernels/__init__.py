"""Compiled loops for k-means. Importing one loads Numba."""
