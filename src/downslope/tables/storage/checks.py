"""Whether the values of a model file, whose types are right, have the right sizes and make sense together."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.linear import PenaltyPath
from downslope.tables.design.encoding import CONTEXT, ROLES, Design
from downslope.tables.design.terms import Category, Position, Product, Term
from downslope.tables.estimates.spread import LOG_WEIGHT, SpreadCurve
from downslope.tables.estimates.study import Study
from downslope.tables.files.limits import MAX_COEFFICIENTS
from downslope.tables.files.records import check_array, require
from downslope.tables.fitted import FittedModel
from downslope.tables.predict.extent import Extent
from downslope.tables.predict.intervals import Interval
from downslope.tables.predict.way_back import WayBack
from downslope.tables.present.parameter_tables import ERRORS_IN_WORDS
from downslope.tables.reading.cells.dates import ORDERS
from downslope.tables.reading.columns import KINDS, Column


def check_design(design: Design, has_target: bool) -> None:
    require(design.features and (design.target is not None) == has_target, "it lacks columns")
    roles = [column for role in ROLES if (column := getattr(design, role))]
    for column in [*design.features, *roles, *design.loss_columns, *design.context.values()]:
        require(_is_sound(column), f"the rules for the column {column.name} make no sense")
    require(design.context.keys() <= set(CONTEXT), "its `context` has an unknown role")
    require(0 < design.mean_weight < math.inf, "`mean_weight` must be above 0")
    if design.classes is not None:
        require(design.target and _are_classes_of(design.classes, design.target), "its classes make no sense")
    if design.chosen_terms is not None:
        columns = {column.name: column for column in design.features}
        require(all(_suits(term, columns) for term in design.chosen_terms), "its terms don't suit its columns")
        width = sum(term.width for term in design.chosen_terms)
        require(0 < width <= MAX_COEFFICIENTS, "its terms don't suit its columns")
    if design.transformed:
        target = {design.target.name: design.target} if design.target else {}
        require(_suits(design.transformed.transform, target), "its transform doesn't suit its target")


def _is_sound(column: Column) -> bool:
    if column.kind not in KINDS or column.decimal not in (None, ".", ",") or column.date_order not in (None, *ORDERS):
        return False
    if column.kind != "category":
        return column.fill is None or math.isfinite(column.fill)
    has_distinct_levels = len(set(column.levels)) == len(column.levels) > 1
    return has_distinct_levels and (column.fill is None or column.fill in range(len(column.levels)))


def _are_classes_of(classes: list, target: Column) -> bool:
    types = str | int if target.kind == "category" else int | float
    return all(isinstance(label, types) for label in classes) and len(set(classes)) == len(classes) > 1


def _suits(term: Term, columns: dict[str, Column]) -> bool:
    """Whether it reads only these columns, and each as what it is."""
    if isinstance(term, Product):
        return len(term.of) > 1 and all(_suits(factor, columns) for factor in (*term.of, *term.crossed))
    if not all(name in columns for name in term.inputs) or term.width < 1:
        return False
    if isinstance(term, Category):
        return len(term.levels) == len(columns[term.column].levels)
    return all((columns[name].kind == "category") == isinstance(term, Position) for name in term.inputs)


def check_results(model: FittedModel) -> None:
    design = model.design
    model.kind.check_results(model)
    _check_scores(model)
    _check_errors(model)
    features = {column.name for column in design.features}
    require(model.importance.keys() <= features, "`importance` names an unknown column")
    if model.mistake_costs is not None:
        check_array(model.mistake_costs, "mistake_costs", (len(design.classes or []),))
        require(design.classes and (model.mistake_costs > 0).all(), "`mistake_costs` must be above 0")
    if model.average_row is not None:
        _check_average_row(model.average_row, model)
    if model.expressions:
        model.parameters.estimate(model.expressions)  # an InputError is a ValueError
    if model.way_back:
        _check_way_back(model.way_back, design)
    if model.interval:
        _check_interval(model.interval, design, model.kind.loss_of(model.predictor))
    if model.extent:
        _check_extent(model.extent, design)
    if model.penalty_path:
        _check_penalty_path(model.penalty_path, design)
    if study := model.study:
        _check_study(study, model)


def _check_study(study: Study, model: FittedModel) -> None:
    for profile in study.profiles:
        profile.check(model.predictor.loss.outputs)
    if unseen := study.unseen:
        require(unseen.scores.keys() >= {"loss", "constant_loss"}, "`scores` lacks a loss")
        if unseen.confusion is not None:
            check_array(unseen.confusion, "confusion", (len(model.classes or []),) * 2)


def _check_scores(model: FittedModel) -> None:
    """Which scores there are depends on the loss, but any rows that were scored have the first two."""
    prefixes = []
    if model.descent.verdict != "diverged":
        prefixes.append("")
    if model.folds:
        prefixes.append("cv_")
    if model.rows_held_out:
        prefixes.append("test_")
    for name in (prefix + name for prefix in prefixes for name in ("loss", "constant_loss")):
        require(name in model.scores, f"`scores` lacks `{name}`")
    n_classes = len(model.classes or [])
    for counts in model.confusion.values():
        check_array(counts, "confusion", (n_classes, n_classes))


def _check_errors(model: FittedModel) -> None:
    if model.loss_errors is not None:
        check_array(model.loss_errors, "loss_errors", (2, len(model.loss_parameters)), finite=False)
    if model.errors is None:
        return
    if model.estimates is None:
        raise ValueError("its kind of model has no errors")
    require(model.errors_kind in ERRORS_IN_WORDS, "`errors_kind` is unknown")
    check_array(model.errors, "errors", model.estimates.shape, finite=False)
    if model.degrees_of_freedom is not None and model.degrees_of_freedom.ndim:
        check_array(model.degrees_of_freedom, "degrees_of_freedom", model.estimates.shape, finite=False)


def _check_average_row(average: Array, model: FittedModel) -> None:
    any_row = np.zeros((1, len(model.design.names)))
    outputs, _, n_terms = model.kind.contributions(model.design, model.predictor, any_row)[1].shape
    check_array(average, "average_row", (outputs, n_terms + bool(model.design.exposure)), finite=False)


def _check_way_back(way_back: WayBack, design: Design) -> None:
    check_array(way_back.limits, "limits", (2,), finite=False)
    require(way_back.limits[0] <= way_back.limits[1], "its `limits` make no sense")
    spreads = [smear.spread for smear in way_back.smears]
    require(spreads and np.isfinite(spreads).all() and (np.diff(spreads) > 0).all(), "its `smears` make no sense")
    for smear in way_back.smears:
        check_array(smear.residuals, "residuals", (smear.residuals.size,))
        check_array(smear.shares, "shares", smear.residuals.shape)
    _check_curves(way_back.curves, design)


def _check_interval(interval: Interval, design: Design, loss: Loss | None) -> None:
    is_ordered = loss is not None and loss.has_thresholds
    require(design.target and (is_ordered or not design.classes), "only numbers and ordered classes have an interval")
    n_edges = 0 if is_ordered else interval.edges.size
    check_array(interval.edges, "edges", (n_edges,))
    for name, size in (("lows", n_edges + 1), ("highs", n_edges + 1), ("bounds", 2)):
        ends = getattr(interval, name)
        check_array(ends, name, (size,), finite=False)
        require(not np.isnan(ends).any(), f"`{name}` holds something that is not a number")
    _check_curves(interval.curves, design)


def _check_curves(curves: list[SpreadCurve], design: Design) -> None:
    for curve in curves:
        require(LOG_WEIGHT <= curve.term < len(design.terms) and curve.knots.size, "a curve of spread makes no sense")
        check_array(curve.knots, "knots", (curve.knots.size,))
        check_array(curve.factors, "factors", curve.knots.shape)


def _check_extent(extent: Extent, design: Design) -> None:
    check_array(extent.lows, "lows", (len(design.features),), finite=False)
    check_array(extent.highs, "highs", (len(design.features),), finite=False)
    check_array(extent.steps, "steps", (len(design.terms),))
    if extent.ties is not None:
        check_array(extent.ties, "ties", (2, len(design.names) + 1))


def _check_penalty_path(path: PenaltyPath, design: Design) -> None:
    n_strengths, n_classes = path.l1s.size, len(design.classes or [])
    require(n_strengths and path.chosen in (("l1",), ("l2",), ("l1", "l2")), "`penalty_path` makes no sense")
    for name in ("l1s", "l2s", "cv_losses", "cv_errors"):
        check_array(getattr(path, name), name, (n_strengths,), finite=False)
    outputs = (n_classes,) if n_classes > 2 else ()
    check_array(path.coefficients, "coefficients", (n_strengths, *outputs, len(design.names)), finite=False)
