"""What is known before a descent: samples and statistics, the null model, separation, and the penalty to use."""

from downslope.models.linear.data.statistics import Data, Subset

__all__ = ["Data", "Subset"]
