"""The explorer: a page on this computer where the real engine descends, and every control can be moved."""

from downslope.views.explorer.serving import Explorer, explore

__all__ = ["Explorer", "explore"]
