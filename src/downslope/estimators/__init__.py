"""The scikit-learn classes: validation and naming, and no mathematics."""

from downslope.estimators.linear import LinearRegression, LinearSVM, LogisticRegression

__all__ = ["LinearRegression", "LinearSVM", "LogisticRegression"]
