"""Figures of a descent. Each function returns a Plotly figure, which shows itself in a notebook.

Each takes what was fitted, and then its data, because a fit keeps no rows:

    (estimator, X, y)        with sample_weight= if the fit had it. An unfitted estimator is fitted to a copy
    (model, table)           the table can be left out if the model was fitted to a file
    (descent, function)      from `minimize`. A descent of a formula needs nothing more
    (descent, X, y)          such as a DivergenceError's, from a linear model
    (formula, start=...)     or (table, target=...), with any other options: these are fitted first
"""

from typing import TYPE_CHECKING, Any

from downslope.descent import Descent
from downslope.errors import InputError
from downslope.tables.fitted import FittedModel
from downslope.views.figures.additive import draw_pairs
from downslope.views.figures.compare import draw_compare, race
from downslope.views.figures.cost import draw_cost
from downslope.views.figures.effects import draw_effects
from downslope.views.figures.fit import draw_fit
from downslope.views.figures.landscape import Terrain, draw_contour, draw_surface
from downslope.views.figures.path import draw_path, path_of
from downslope.views.figures.plane import choose_plane
from downslope.views.figures.residuals import draw_residuals
from downslope.views.figures.slices import draw_slices
from downslope.views.subjects import FunctionSubject, ModelSubject, Picked, Subject, fitted_of, subject_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

__all__ = ["compare", "contour", "cost", "effects", "fit", "pairs", "path", "residuals", "slices", "surface"]


def cost(fitted: Any, *data: Any, **options: Any) -> "Figure":
    """The cost at each iteration, and the gap above the minimum on a log axis. It needs no data."""
    if isinstance(fitted := fitted_of(fitted), FittedModel | Descent):  # so no file is read again
        fitted, data, options = getattr(fitted, "descent", fitted), (), {}
    return draw_cost(subject_of(fitted, data, options)).figure()


def fit(fitted: Any, *data: Any, **options: Any) -> "Figure":
    """The model against its data, with a button to play the descent. A function has no data, and gets its map."""
    subject = subject_of(fitted, data, options)
    if isinstance(subject, FunctionSubject):
        return draw_contour(subject, Terrain(subject, choose_plane(subject))).figure()
    return draw_fit(subject).figure()


def effects(fitted: Any, *data: Any, **options: Any) -> "Figure":
    """How the prediction changes with each column, the others held. A table's model needs no data."""
    return draw_effects(subject_of(fitted, data, options)).figure()


def pairs(fitted: Any) -> "Figure":
    """A map of each of an additive model's largest pairs. It needs no data."""
    model = fitted_of(fitted)
    if not isinstance(model, FittedModel) or (drawing := draw_pairs(model)) is None:
        raise InputError("Only an additive model that has found pairs of columns has maps of them.")
    return drawing.figure()


def residuals(fitted: Any, *data: Any, **options: Any) -> "Figure":
    """The residuals against the prediction. For classes, how often a predicted probability comes true."""
    return draw_residuals(subject_of(fitted, data, options)).figure()


def path(fitted: Any, *data: Any, **options: Any) -> "Figure":
    """The cross-validated loss and the coefficients at each strength of an "auto" penalty. It needs no data."""
    fitted = fitted_of(fitted)
    if isinstance(fitted, FittedModel):  # so no file is read again
        drawing = path_of(Subject(fitted.descent, fitted))
    elif hasattr(fitted, "descent_") and not options:
        chosen = getattr(fitted, "penalty_path_", None)
        drawing = chosen and draw_path(chosen, fitted._names(), fitted.fit_)
    else:
        drawing = path_of(subject_of(fitted, data, options))
    if drawing is None:
        raise InputError("This fit has no path to draw. Fit a linear model with l1='auto' or l2='auto'.")
    return drawing.figure()


def contour(fitted: Any, *data: Any, params: Picked | None = None, **options: Any) -> "Figure":
    """A map of the cost, with the path, the start and the minimum.

    `params` picks two parameters by name or position. Left out, it is the plane in which the path moves most.
    """
    subject = subject_of(fitted, data, options)
    return draw_contour(subject, Terrain(subject, choose_plane(subject, params))).figure()


def surface(fitted: Any, *data: Any, params: Picked | None = None, **options: Any) -> "Figure":
    """The same as `contour`, as a bowl that can be turned."""
    subject = subject_of(fitted, data, options)
    return draw_surface(subject, Terrain(subject, choose_plane(subject, params), grid=min(subject.grid, 70))).figure()


def slices(fitted: Any, *data: Any, params: Picked | None = None, iteration: int = 0, **options: Any) -> "Figure":
    """The cost against each of `params` with the others held, the tangent at `iteration`, and the next step."""
    return draw_slices(subject_of(fitted, data, options), params, iteration).figure()


def compare(
    problem: Any,
    *data: Any,
    rates: Any = None,
    learning_rates: Any = None,
    optimizers: Any = None,
    max_iter: int = 40,
    params: Picked | None = None,
    **options: Any,
) -> "Figure":
    """Run each of `optimizers` at each of `rates` (or `learning_rates`), and draw them side by side.

    With neither, plain descent runs at a rate too small, a good one, one that bounces and one that diverges.
    """
    if rates is not None and learning_rates is not None:
        raise InputError("rates and learning_rates are the same thing. Give one of them.")
    settings = {"max_iter": max_iter}
    if isinstance(fitted_of(problem), FittedModel | Descent):  # then these are for the new runs
        settings |= {name: options.pop(name) for name in ("start", "standardize", "batch_size") if name in options}
    subject = subject_of(problem, data, options)
    raced = race(subject, learning_rates if rates is None else rates, optimizers, **settings)
    note = ""
    if isinstance(subject, ModelSubject) and not subject.data.is_whole:
        note = f"The runs are on {subject.data.block.X.shape[0]:,} of the {subject.data.n_rows:,} rows."
    return draw_compare(raced, params, note).figure()
