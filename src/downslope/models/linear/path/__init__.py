"""Penalties that choose themselves: a fit at each of many strengths, on every fold. `choose.py` is the place to start.

Nothing here is certified. It proposes a strength, and the fit at that strength is then proven like any other.
"""
