"""Moved to `data.regularisation`."""

from downslope.models.linear.data.regularisation import unused

__all__ = ["unused"]
