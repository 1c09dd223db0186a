"""Learning a linear model from chunks of rows that are seen once and not kept."""

from downslope.models.linear.online.fit import Stream, learn_chunk

__all__ = ["Stream", "learn_chunk"]
