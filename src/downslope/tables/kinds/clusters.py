"""K-means, which has no target and no loss: its prediction is a row's cluster."""

from dataclasses import replace
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.columns import describe_columns
from downslope.rows import Block, Rows
from downslope.tables.design.encoding import Design
from downslope.tables.files.saved_values import NUMBER, array, require, typed
from downslope.tables.kinds.base import Fitted, Kind, Task
from downslope.tables.present.sections import MANY_LINES, MOST_CLASSES_SHOWN, MOST_LINES, Section
from downslope.tables.scores.scoring import Tally, tally_clusters
from downslope.text import count, number, percent

ROUNDING = 1e-7  # of a column's scale: a centre that is nearer to 0 is shown as 0


class KMeans(Kind):
    name, noun, simplest = "kmeans", "K-means", "one cluster"
    has_target = doubts_columns = False
    indivisible = "A cluster is no sum of one term for each column, so it can't be explained as one."

    def check_options(self, options: Any) -> None:
        if options.clusters is None:
            raise InputError("K-means needs the number of clusters, such as --clusters 3, or --clusters auto.")
        for name in ("loss", "link", "exposure", "trials"):
            if getattr(options, name) is not None:
                raise InputError(f"K-means takes no --{name}.")
        if options.interval:
            raise InputError("--interval is for a model of a number. K-means predicts none.")
        super().check_options(options)

    def fit(self, task: Task) -> Fitted:
        from downslope.models.clusters import choose_clusters, fit_clusters

        rest = task.options.settings, task.design.names, task.design.categorical
        if task.options.clusters != "auto":
            fit = fit_clusters(task.rows, task.options.clusters, *rest)
            return Fitted(fit, {"sizes": _whole_where_possible(fit.sizes)})
        choice = choose_clusters(task.rows, *rest)
        fit = fit_clusters(task.rows, choice.k, *rest, scale=choice.scale)
        results: dict[str, Any] = {"sizes": _whole_where_possible(fit.sizes)}
        found = {"clusters": choice.tried, "explained": choice.explained, "depth": choice.depths, "clear": choice.clear}
        results["cluster_evidence"] = {name: values.tolist() for name, values in found.items()}
        return Fitted(replace(fit, notes=[*fit.notes, choice.note]), results)

    def constant(self, rows: Rows, predictor: Any) -> Array:
        return describe_columns(rows).mean

    def tally(self, rows: Rows, predictor: Any, constant: Any, *judged_by: Any) -> Tally:
        return tally_clusters(rows, predictor, constant)

    def raw(self, predictor: Any, block: Block) -> Array:
        return predictor.predict(block.X)

    def predicted(self, predictor: Any, raw: Array) -> Array:
        return raw

    def details(self, model: Any) -> dict[str, Any]:
        centres = [dict(zip(model.design.names, centre, strict=True)) for centre in model.predictor.centers.tolist()]
        return {"centers": centres, "sizes": model.sizes}

    def title(self, model: Any) -> str:
        return f"{self.noun} with {count(len(model.sizes), 'cluster')}"

    def loss_in_words(self, predictor: Any) -> str:
        return "the mean squared distance to the nearest centre"

    def sections(self, model: Any) -> list[Section]:
        return [*_evidence(model), _centres(model)]

    def arrival(self, model: Any) -> str:
        return "One cluster's centre is the mean of the rows." if len(model.sizes) == 1 else super().arrival(model)

    def saved(self, predictor: Any) -> dict[str, Any]:
        return {"centers": predictor.centers, "scale": predictor.scale}

    def restored(self, saved: dict[str, Any], design: Design, loss: Any) -> tuple[Any, Array]:
        from downslope.models.clusters import Clusters

        width = len(design.names)
        centers = array(saved["centers"], "centers", (len(saved["centers"]), width))
        require(((scale := array(saved["scale"], "scale", (width,))) > 0).all(), "'scale' must be above 0")
        return Clusters(centers, scale), centers.ravel()

    def restored_results(self, saved: dict[str, Any], predictor: Any) -> dict[str, Any]:
        array(sizes := typed(saved, sizes=[NUMBER])["sizes"], "sizes", (len(predictor.centers),))
        return {"sizes": sizes, "constant": array(saved["constant"], "constant", predictor.scale.shape)}


def _whole_where_possible(sizes: Array) -> list[float]:
    return [int(size) if size == round(size) else size for size in sizes.tolist()]


def _evidence(model: Any) -> list[Section]:
    """For the number of clusters, as far as a few past the one that was chosen."""
    if not (evidence := model.cluster_evidence) or not evidence["clusters"]:
        return []
    table, chosen = [["clusters", "explained", "gap", ""]], len(model.sizes)
    for k, explained, depth, clear in zip(
        *(evidence[key] for key in ("clusters", "explained", "depth", "clear")), strict=True
    ):
        if k <= max(chosen + 3, 8):
            table.append([str(k), percent(explained), percent(depth), "chosen" if k == chosen else "clear" * clear])
    remark = (
        "The gap is how much scarcer rows are midway between two clusters than at their centres, for the worst pair."
    )
    return [Section("How many clusters", table=table, ends_in_text=True, remark=remark)]


def _centres(model: Any) -> Section:
    names, is_level, n_clusters = model.design.names, model.design.categorical, len(model.sizes)
    is_long = len(names) > n_clusters and sum(max(len(name), 9) + 3 for name in names) > 80  # then a line is a column
    most_clusters, most_columns = (MOST_CLASSES_SHOWN, MOST_LINES) if is_long else (MOST_LINES, MANY_LINES)
    found = model.predictor.centers[:most_clusters]
    found = np.where(abs(found) < ROUNDING * model.predictor.scale, 0.0, found)
    table = [["cluster", *map(str, range(len(found)))], ["size", *map(number, model.sizes[:most_clusters])]]
    for j, name in enumerate(names[:most_columns]):
        values = found[:, j].tolist()
        digits = 4 if np.ptp(values) > 0.01 * max(map(abs, values)) else 6  # as years and dates need
        table.append(
            [name, *(map(percent, np.round(values, 6)) if is_level[j] else (number(value, digits) for value in values))]
        )
    more, what = (n_clusters - most_clusters, "clusters") if is_long else (len(names) - most_columns, "columns")
    return Section(
        "Centres",
        "In the columns' own units." + " A level has its share of the rows." * bool(is_level.any()),
        table=table if is_long else list(map(list, zip(*table, strict=True))),
        n_lines=len(names) + 1 if is_long else n_clusters,
        remark=f"--json lists {more:,} more {what}." * (more > 0),
    )
