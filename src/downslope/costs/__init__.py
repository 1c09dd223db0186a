"""Losses and formulas. Nothing here sees X."""

from downslope.costs.class_losses import Hinge, Logistic, Softmax, SquaredHinge
from downslope.costs.losses import Absolute, Huber, KinkedLoss, Loss, Poisson, Quantile, Squared, huber_delta
from downslope.costs.names import CLASS_LOSSES, NUMBER_LOSSES, make_loss

__all__ = [
    "CLASS_LOSSES",
    "NUMBER_LOSSES",
    "Absolute",
    "Hinge",
    "Huber",
    "KinkedLoss",
    "Logistic",
    "Loss",
    "Poisson",
    "Quantile",
    "Softmax",
    "Squared",
    "SquaredHinge",
    "huber_delta",
    "make_loss",
]
