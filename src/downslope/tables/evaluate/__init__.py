"""How far to trust a fit: cross-validation, prediction intervals, and what to beware of."""
