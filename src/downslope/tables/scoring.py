"""How good a model is on some rows, in one pass."""

from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.labels import choose_classes
from downslope.models.linear import LinearModel
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.tables.terms.target import Target, WayBack

EXACT_AUC = 1_000_000  # rows; with more, scores are ranked in bins
BINS = 2**17


def score_rows(
    rows: Rows, predictor: Any, constant: Array | None, n_classes: int | None, way_back: Any = None
) -> dict[str, float]:
    """`constant` is the best raw prediction that ignores the columns, found on the rows that were fitted."""
    with single_threaded_blas(), np.errstate(all="ignore"):
        if hasattr(predictor, "centers"):
            scores = _means(rows.reduce(partial(_cluster_sums, predictor, constant)), ["loss", "constant_loss"])
            scores["explained"] = 1 - scores["loss"] / scores["constant_loss"]
        elif n_classes is None:
            scores = _number_scores(rows, predictor, constant, way_back)
        else:
            scores = _class_scores(rows, predictor, constant, n_classes)
    return {name: float(score) for name, score in scores.items()}


def raw_predictions(predictor: Any, block: Block) -> Array:
    """On one thread: a pass already shares its blocks among all of them."""
    raw = predictor.raw(block.X) if isinstance(predictor, LinearModel) else predictor.raw(block.X, n_jobs=1)
    return raw if block.offset is None else raw + block.offset


def way_back_of(transformed: Target | None, rows: Rows, predictor: Any) -> WayBack | None:
    """From the fitted rows."""
    if transformed is None:
        return None
    return WayBack.measured(
        transformed, rows, partial(raw_predictions, predictor) if predictor.loss.quadratic else None
    )


def _means(sums: tuple[Any, ...], names: list[str]) -> dict[str, Any]:
    return {name: total / sums[0] for name, total in zip(names, sums[1:], strict=False)}


def _sums(block: Block, *values: Array) -> tuple[Any, ...]:
    weights = block.row_weights()
    return weights.sum(), *(weights @ each for each in values)


def _cluster_sums(clusters: Any, mean: Any, block: Block) -> tuple[Any, ...]:
    one_cluster = type(clusters)(mean[None], clusters.scale)
    return _sums(block, clusters.nearest(block.X, n_jobs=1)[1], one_cluster.nearest(block.X, n_jobs=1)[1])


def _constant_losses(loss: Loss, constant: Array | None, block: Block, like: Array) -> Array:
    if constant is None:
        return np.full(len(block.y), np.nan)
    return loss.value(block.y, np.zeros_like(like) + constant + (0 if block.offset is None else block.offset))


def _number_scores(rows: Rows, predictor: Any, constant: Array | None, way_back: Any) -> dict[str, Any]:
    centre = rows.sample(1, np.random.default_rng(0)).y[0]  # keeps the variance's digits where the mean is huge
    centre = way_back.target.inverse(centre) if way_back else centre
    sums = rows.reduce(partial(_number_sums, predictor, constant, centre, way_back))
    means = _means(sums, ["loss", "constant_loss", "squared", "mae", "coverage", "y", "y_squared"])
    variance = means["y_squared"] - means["y"] ** 2
    scores = {name: means[name] for name in ("loss", "constant_loss")}
    scores["r2"] = 1 - means["squared"] / variance if variance > 0 else np.nan
    scores |= {"rmse": np.sqrt(means["squared"]), "mae": means["mae"]}
    return scores | ({"coverage": means["coverage"]} if predictor.loss.quantile_level else {})


def _number_sums(predictor: Any, constant: Array | None, centre: float, way_back: Any, block: Block) -> tuple[Any, ...]:
    loss, y, raw = predictor.loss, block.y, raw_predictions(predictor, block)
    losses = loss.value(y, raw), _constant_losses(loss, constant, block, raw)
    y, predictions = way_back.in_own_units(y, loss.predict(raw)) if way_back else (y, loss.predict(raw))
    errors = y - predictions
    return _sums(block, *losses, errors**2, abs(errors), errors <= 0, y - centre, (y - centre) ** 2)


def _class_scores(rows: Rows, predictor: Any, constant: Array | None, n_classes: int) -> dict[str, Any]:
    edges = None
    if rows.n_rows * n_classes > 2 * EXACT_AUC:
        ranks = _ranks(predictor, predictor.raw(rows.sample(2000, np.random.default_rng(0)).X))
        low, middle, high = np.quantile(ranks, [0.1, 0.5, 0.9], axis=0)
        edges = middle, np.where(high > low, high - low, 1.0)
    *sums, ranked = rows.reduce(partial(_class_sums, predictor, constant, n_classes, edges))  # lists add by joining
    scores = _means(tuple(sums), ["loss", "constant_loss", "accuracy"])
    if predictor.loss.gives_probabilities:
        scores["log_loss"] = scores["loss"]
    if edges is None:
        ranks, own, weights = map(np.concatenate, zip(*ranked, strict=True))
        places = [np.unique(column, return_inverse=True)[1] for column in ranks.T]
        counts = [_count(place, is_own, weights, len(place)) for place, is_own in zip(places, own.T, strict=True)]
    areas = np.array([_area(*pair) for pair in (counts if edges is None else sums[-1])])
    return scores | {"auc": areas[~np.isnan(areas)].mean() if not np.isnan(areas).all() else np.nan}


def _ranks(predictor: Any, raw: Array) -> Array:
    """What orders the rows for each class against the rest. One column stands for the second of two classes."""
    if raw.ndim == 1:
        return raw[:, None]
    return np.log(predictor.loss.predict(raw) + 1e-300) if predictor.loss.gives_probabilities else raw


def _class_sums(predictor: Any, constant: Array | None, n_classes: int, edges: Any, block: Block) -> tuple[Any, ...]:
    loss, y, raw = predictor.loss, block.y, raw_predictions(predictor, block)
    each_class = Block(None, np.arange(n_classes, dtype=float))
    constant_losses = _constant_losses(loss, constant, each_class, np.zeros((n_classes, *raw.shape[1:])))
    sums = _sums(block, loss.value(y, raw), constant_losses[y.astype(int)], choose_classes(raw) == y)
    ranks, own = _ranks(predictor, raw), y[:, None] == ([1] if n_classes == 2 else np.arange(n_classes))
    if edges is None:
        return *sums, [(ranks, own, block.row_weights())]
    n_bins, standard = max(BINS // ranks.shape[1], 1024), (ranks - edges[0]) / edges[1]
    places = ((1 + standard / (1 + abs(standard))) * ((n_bins - 1) / 2)).astype(int)
    counts = [_count(place, is_own, block.weights, n_bins) for place, is_own in zip(places.T, own.T, strict=True)]
    return *sums, np.array(counts), []


def _count(places: Array, own: Array, weights: Array | None, n_places: int) -> Array:
    """The weight of the other classes, and of this one, at each place in the ranking."""
    return np.bincount(places + n_places * own, weights, 2 * n_places).reshape(2, n_places)


def _area(others: Array, own: Array) -> float:
    """The chance that a row of this class ranks above a row of another. A tie counts half."""
    return own @ (np.cumsum(others) - others / 2) / np.float64(own.sum() * others.sum())
