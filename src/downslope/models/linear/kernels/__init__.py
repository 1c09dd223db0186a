"""Compiled twins of the passes. Importing one loads Numba, so only a large job does."""
