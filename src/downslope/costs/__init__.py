"""Losses, penalties and formulas. Nothing here sees X."""

from downslope.costs.base import CorneredLoss, Corners, KinkedLoss, Loss
from downslope.costs.class_losses import Hinge, Logistic, Softmax, SquaredHinge
from downslope.costs.links import IDENTITY, LOG, LOGIT, Link
from downslope.costs.losses import (
    Absolute,
    Binomial,
    Gamma,
    Huber,
    Poisson,
    Quantile,
    Squared,
    Tweedie,
    robust_deviation,
)
from downslope.costs.names import CLASS_LOSSES, NUMBER_LOSSES, columns_of, declared, link_of, make_loss
from downslope.costs.penalties import Penalty

__all__ = [
    "CLASS_LOSSES",
    "IDENTITY",
    "LOG",
    "LOGIT",
    "NUMBER_LOSSES",
    "Absolute",
    "Binomial",
    "CorneredLoss",
    "Corners",
    "Gamma",
    "Hinge",
    "Huber",
    "KinkedLoss",
    "Link",
    "Logistic",
    "Loss",
    "Penalty",
    "Poisson",
    "Quantile",
    "Softmax",
    "Squared",
    "SquaredHinge",
    "Tweedie",
    "columns_of",
    "declared",
    "link_of",
    "make_loss",
    "robust_deviation",
]
