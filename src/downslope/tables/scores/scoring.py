"""How good a model is on some rows, in one pass."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from downslope.arrays import Array
from downslope.costs import IDENTITY, LOG, Loss
from downslope.costs.parametric import split_constant
from downslope.costs.weibull import Weibull
from downslope.errors import InputError
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.rows.threads import thread_count
from downslope.tables.design.encoding import Label
from downslope.tables.design.terms.target import Target
from downslope.tables.predictor import Predictor
from downslope.tables.scores.decisions import decide
from downslope.tables.scores.ranking import count_places, exact_pairs, pairs_of
from downslope.tables.scores.survival import concordant_pairs

if TYPE_CHECKING:
    from downslope.models.clusters import Clusters

EXACT_AUC = 1_000_000  # rows; with more, scores are ranked in bins
BINS = 2**17
CONCORDANCE_ROWS = 20_000


#: Sums in the target's own units. They are divided by `plain_weight`, and the others by `weight`.
OF_TOTALS = ("squared", "mae", "y", "y_squared", "below", "coverage")


class OwnUnits(Protocol):
    """The way back from a transformed target."""

    @property
    def target(self) -> Target: ...

    def in_own_units(self, block: Block, p: Array) -> tuple[Array, Array]: ...


class Yardstick(NamedTuple):
    """What a model's predictions are scored by, besides its loss."""

    constant: Array | None  # the best raw prediction that ignores the columns, found on the rows that were fitted
    classes: list[Label] | None
    mistake_costs: Array | None = None
    way_back: OwnUnits | None = None
    centre: float | None = None  # see `centre_of`. Tallies that will be added must share it


class LossShape(NamedTuple):
    in_units: bool  # whether predictions are in the target's units, so that a row's loss is lowest at p = y
    lopsided: bool


class Tally(dict[str, Any]):
    """Weighted sums over rows, by name. Those of different rows add up, whichever model predicted each."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally({name: total + other[name] for name, total in self.items() if name in other})

    def among(self, own: list[Label] | None, classes: list[Label] | None) -> "Tally":
        """From a model that knows only its `own` of the classes."""
        if own is None or classes is None or own == classes:
            return self
        spread = np.eye(len(classes))[[classes.index(label) for label in own]]
        pairs = {name: self[name] @ spread[-len(self[name]) :] for name in ("ordered_pairs", "pairs")}
        return Tally(self | pairs | {"confusion": spread.T @ self["confusion"] @ spread})


def centre_of(rows: Rows) -> float:
    """Some row's target. Sums about it keep the variance's digits where the mean is huge."""
    y = rows.take(np.zeros(1, int)).y
    return 0.0 if y is None else float(y[0])


def tally_rows(rows: Rows, predictor: Predictor, yardstick: Yardstick) -> Tally:
    with single_threaded_blas(), np.errstate(all="ignore"):
        if yardstick.classes is not None:
            n_classes = len(yardstick.classes)
            tally = _class_tally(rows, predictor, yardstick.constant, n_classes, yardstick.mistake_costs)
            is_ranked = predictor.loss.has_thresholds and n_classes > 2  # of two, the concordance is the AUC
            return Tally(tally | _concordance(rows, predictor)) if is_ranked else tally
        centre = centre_of(rows) if yardstick.centre is None else yardstick.centre
        if yardstick.way_back:
            centre = float(yardstick.way_back.target.inverse(np.array(centre)))
        shape = shape_of(predictor.loss, rows)
        (tally,) = rows.reduce(partial(_number_sums, predictor, yardstick.constant, centre, yardstick.way_back, shape))
        return Tally(tally | _concordance(rows, predictor)) if isinstance(predictor.loss, Weibull) else tally


def _concordance(rows: Rows, predictor: Predictor) -> Tally:
    """For times and ordered classes, among a sample's pairs of rows."""
    block, loss = rows.sample(CONCORDANCE_ROWS, np.random.default_rng(0)), predictor.loss
    events = loss.events(block.y) if isinstance(loss, Weibull) else np.ones(len(block.y))
    if not np.isin(events, (0, 1)).all():
        raise InputError("An event is 1 or true if it happened, and 0 or false if it hadn't yet.")
    right, known = concordant_pairs(np.asarray(block.y), events, raw_predictions(predictor, block), block.row_weights())
    return Tally(concordant=right, comparable=known)


def tally_clusters(rows: Rows, clusters: "Clusters", mean: Array) -> Tally:
    with single_threaded_blas(), np.errstate(all="ignore"):
        return rows.reduce(partial(_cluster_sums, clusters, mean))[0]


def scores_from(tally: Tally) -> dict[str, float]:
    with np.errstate(all="ignore"):
        means = {name: total / np.float64(tally["weight"]) for name, total in tally.items()}
        means |= {name: tally[name] / np.float64(tally["plain_weight"]) for name in OF_TOTALS if name in tally}
        scores = {name: means[name] for name in ("loss", "constant_loss")}
        if "perfect" in means:
            name = "deviance_explained" if "squared" in means else "explained"
            scores[name] = 1 - (means["loss"] - means["perfect"]) / (means["constant_loss"] - means["perfect"])
        if "squared" in means:
            variance = means["y_squared"] - means["y"] ** 2
            scores["r2"] = 1 - means["squared"] / variance if variance > 0 else np.nan
            scores["rmse"] = np.sqrt(means["squared"])
        if "expected" in means:
            scores["actual_over_expected"] = means["actual"] / means["expected"]
        if "comparable" in means:
            scores["concordance"] = means["concordant"] / means["comparable"]
        if "confusion" in means:
            scores |= _class_scores(means["confusion"], tally["ordered_pairs"], tally["pairs"])
        scores |= {
            name: means[name]
            for name in (
                "mae",
                "coverage",
                "below",
                "log_loss",
                "mistake_cost",
                "least_squares_loss",
                "likelihood_gain",
            )
            if name in means
        }
    return {name: float(score) for name, score in scores.items()}


def deviances(tally: Tally) -> dict[str, float]:
    """For a likelihood with a link: twice the summed loss beyond a perfect fit's, and the same for a constant."""
    if "log_loss" not in tally and not {"perfect", "squared"} <= tally.keys():
        return {}
    own, null = (2 * float(tally[name] - tally.get("perfect", 0.0)) for name in ("loss", "constant_loss"))
    return {"deviance": own, "null_deviance": null}


def raw_predictions(predictor: Predictor, block: Block) -> Array:
    """On one thread: a pass already shares its blocks among all of them."""
    raw = predictor.raw(block.X, n_jobs=1)
    return raw if block.offset is None else raw + block.offset


def plain_weights(loss: Loss, block: Block) -> Array:
    """Without the part that the exposure has in them. That is for the loss alone: a total counts as it is."""
    if block.offset is None or not loss.exposure_power:
        return block.row_weights()
    return block.row_weights() * np.exp(-loss.exposure_power * block.offset)


def _sums(block: Block, **values: Array) -> Tally:
    weights = block.row_weights()
    squares = weights**2 if block.counts is None else weights**2 / block.counts  # summed over a row's repeats
    weighted = squares * values["loss"]
    spread = np.array([weighted @ values["loss"], weighted.sum(), squares.sum()])  # for the mean loss's standard error
    return Tally({name: weights @ each for name, each in values.items()}, weight=weights.sum(), loss_spread=spread)


def _cluster_sums(clusters: "Clusters", mean: Array, block: Block) -> tuple[Tally]:
    one_cluster = replace(clusters, centers=mean[None])
    own, constant = (model.nearest(block.X, n_jobs=1)[1] for model in (clusters, one_cluster))
    return (Tally(_sums(block, loss=own, constant_loss=constant), perfect=0.0),)


def _constant_losses(loss: Loss, constant: Array | None, block: Block, like: Array) -> Array:
    if constant is None:
        return np.full(len(block.y), np.nan)
    loss, constant = split_constant(loss, constant)
    return loss.value(block.y, np.zeros_like(like) + constant + (0 if block.offset is None else block.offset))


def shape_of(loss: Loss, rows: Rows) -> LossShape:
    """A user's loss is probed on both sides of some targets."""
    if not loss.opaque:
        return LossShape(in_units=not loss.censored, lopsided=loss.quantile_level is not None)
    if loss.link != IDENTITY:
        unlinked = replace(loss, link=IDENTITY)  # type: ignore[call-arg]
        return LossShape(in_units=True, lopsided=shape_of(unlinked, rows).lopsided)
    y = rows.sample(200, np.random.default_rng(0)).y
    under, at, over = (loss.value(y, y + side * 0.05 * loss.scale(y)) for side in (-1, 0, 1))
    in_units = bool(np.mean(np.fmin(under, over) < at) <= 0.1)
    lopsided = in_units and bool(np.mean(abs(under - over) > 1e-6 * (under + over - 2 * at)) > 0.5)
    return LossShape(in_units, lopsided)


def _number_sums(
    predictor: Predictor,
    constant: Array | None,
    centre: float,
    way_back: OwnUnits | None,
    shape: LossShape,
    block: Block,
) -> tuple[Tally]:
    loss, y, raw = predictor.loss, block.y, raw_predictions(predictor, block)
    each = {"loss": loss.value(y, raw), "constant_loss": _constant_losses(loss, constant, block, raw)}
    if loss.parameter_names and (loss.opaque or isinstance(loss, Weibull)):  # a density's loss has no lowest value
        each["likelihood_gain"] = each["constant_loss"] - each["loss"]
    elif loss.link != IDENTITY and not loss.opaque:
        each["perfect"] = np.broadcast_to(loss.perfect(y), y.shape)
    tally = _sums(block, **each)
    if not shape.in_units:
        return (tally,)
    own, predictions = way_back.in_own_units(block, loss.predict(raw)) if way_back else (y, loss.predict(raw))
    errors, centred = own - predictions, own - centre
    each = {"squared": errors**2, "mae": abs(errors), "y": centred, "y_squared": centred**2}
    if shape.lopsided:
        each["below"] = errors > 0
    if loss.quantile_level:
        each["coverage"] = errors <= 0
    if loss.link == LOG and not isinstance(loss, Weibull):  # medians don't add up
        each |= {"actual": own, "expected": predictions}
    weights = plain_weights(loss, block)
    return (Tally(tally | {name: weights @ values for name, values in each.items()}, plain_weight=weights.sum()),)


def _class_tally(
    rows: Rows, predictor: Predictor, constant: Array | None, n_classes: int, costs: Array | None
) -> Tally:
    edges = None
    if rows.n_rows * n_classes > 2 * EXACT_AUC:
        ranks = _ranks(predictor, predictor.raw(rows.sample(2000, np.random.default_rng(0)).X))
        low, middle, high = np.quantile(ranks, [0.1, 0.5, 0.9], axis=0)
        edges = middle, np.where(high > low, high - low, 1.0)
    tally, ranked = rows.reduce(partial(_class_sums, predictor, constant, n_classes, costs, edges))
    if edges is None:  # lists add by joining
        ranks, own, weights = (_joined(each) for each in zip(*ranked, strict=True))
        n_threads = thread_count(getattr(rows, "n_jobs", 1)) if len(rows.sizes) > 1 else 1
        found = [exact_pairs(line, is_own, weights, n_threads) for line, is_own in zip(ranks.T, own.T, strict=True)]
    else:
        found = [pairs_of(*counts) for counts in ranked]
    tally["ordered_pairs"], tally["pairs"] = np.array(found).T
    if predictor.loss.gives_probabilities:
        tally["log_loss"] = tally["loss"]
    if costs is not None:
        tally["mistake_cost"] = costs @ (tally["confusion"].sum(axis=1) - tally["confusion"].diagonal())
    return tally


def _joined(arrays: tuple[Any, ...]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays)


def _class_scores(confusion: Array, ordered_pairs: Array, pairs: Array) -> dict[str, Any]:
    """Of the second of two classes, or the mean over more. A class that is never predicted has precision 0."""
    right, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    judged = [1] if len(right) == 2 else actual + predicted > 0
    precision, recall = (np.nan_to_num(right / total)[judged].mean() for total in (predicted, actual))
    scores = {"accuracy": right.sum(), "majority_accuracy": actual.max(), "precision": precision, "recall": recall}
    return scores | {"auc": (ordered_pairs / pairs)[pairs > 0].mean() if pairs.any() else np.nan}


def _ranks(predictor: Predictor, raw: Array) -> Array:
    """What orders the rows for each class against the rest. One column stands for the second of two classes."""
    if predictor.loss.class_scores(raw[:1]).ndim == 1:
        return raw[:, None]
    return np.log(predictor.loss.predict(raw) + 1e-300) if predictor.loss.gives_probabilities else raw


def _class_sums(
    predictor: Predictor,
    constant: Array | None,
    n_classes: int,
    costs: Array | None,
    edges: tuple[Array, Array] | None,
    block: Block,
) -> tuple[Tally, Any]:
    loss, y, raw = predictor.loss, block.y, raw_predictions(predictor, block)
    cells = y.astype(int) * n_classes + decide(loss.class_scores(raw), costs)
    confusion = np.bincount(cells, block.weights, n_classes**2).reshape(n_classes, n_classes).astype(float)
    tally = Tally(_sums(block, loss=loss.value(y, raw)), confusion=confusion)
    if loss.columns:
        tally["constant_loss"] = block.row_weights() @ _constant_losses(loss, constant, block, raw)
    else:  # a row for each class is enough
        each_class, like = Block(None, np.arange(n_classes, dtype=float)), np.zeros((n_classes, *raw.shape[1:]))
        tally["constant_loss"] = confusion.sum(axis=1) @ _constant_losses(loss, constant, each_class, like)
    ranks, own = _ranks(predictor, raw), y[:, None] == ([1] if n_classes == 2 else np.arange(n_classes))
    if edges is None:
        return tally, [(ranks, own, block.weights)]
    n_bins, standard = max(BINS // ranks.shape[1], 1024), (ranks - edges[0]) / edges[1]
    places = ((1 + standard / (1 + abs(standard))) * ((n_bins - 1) / 2)).astype(int)
    counts = [count_places(place, is_own, block.weights, n_bins) for place, is_own in zip(places.T, own.T, strict=True)]
    return tally, np.array(counts)
