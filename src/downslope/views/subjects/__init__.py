"""What a figure is drawn from: one or more runs, and the cost and rows behind them."""

from downslope.views.subjects.base import Picked, Subject, Track, runs_away
from downslope.views.subjects.data import Data, Recipe
from downslope.views.subjects.function import FunctionSubject
from downslope.views.subjects.given import TableSubject, fitted_of, subject_of
from downslope.views.subjects.model import ModelSubject

__all__ = [
    "Data",
    "FunctionSubject",
    "ModelSubject",
    "Picked",
    "Recipe",
    "Subject",
    "TableSubject",
    "Track",
    "fitted_of",
    "runs_away",
    "subject_of",
]
