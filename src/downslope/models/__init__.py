"""Models: what to compute on a block of rows, and how to fit and predict with it."""
