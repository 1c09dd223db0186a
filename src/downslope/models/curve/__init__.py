"""Curves: any formula of columns and parameters, for every loss. `fit.py` is the way in."""
