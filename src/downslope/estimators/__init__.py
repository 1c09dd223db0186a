"""The scikit-learn classes: validation and naming, and no mathematics."""

from downslope.estimators.kmeans import KMeans
from downslope.estimators.linear import LinearRegression, LinearSVM, LogisticRegression
from downslope.estimators.neural import NeuralClassifier, NeuralRegressor

__all__ = ["KMeans", "LinearRegression", "LinearSVM", "LogisticRegression", "NeuralClassifier", "NeuralRegressor"]
