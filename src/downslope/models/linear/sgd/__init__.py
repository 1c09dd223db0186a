"""The named rules on a linear model: batches, compiled epochs and safe rates."""
