"""Moved to `data.null_model`."""

from downslope.models.linear.data.null_model import Baseline

__all__ = ["Baseline"]
