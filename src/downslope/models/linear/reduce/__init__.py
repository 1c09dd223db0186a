"""Reductions. Each maps a problem to a smaller one, calls a solver on that, and maps the answer back."""
