"""K-means, which has no target and no loss: its prediction is a row's cluster."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.columns import describe_columns
from downslope.rows import Block, Rows
from downslope.tables.design.encoding import Design
from downslope.tables.estimates.kept_rows import KeptRows
from downslope.tables.estimates.study import Statement
from downslope.tables.files.records import check_array, require
from downslope.tables.fitted import ClusterEvidence, FittedModel
from downslope.tables.kinds.base import Fit, Kind, SavedParameters, Task
from downslope.tables.present.findings import of_clusters
from downslope.tables.present.sections import MANY_LINES, MOST_CLASSES_SHOWN, MOST_LINES, Section
from downslope.tables.scores.scoring import Tally, Yardstick, tally_clusters
from downslope.text import count, number, percent

if TYPE_CHECKING:
    from downslope.models.clusters import Clusters
    from downslope.tables.options import Options

ROUNDING = 1e-7  # of a column's scale: a centre that is nearer to 0 is shown as 0
SHOWN_PAST_CHOICE, FEWEST_SHOWN = 3, 8  # of the numbers of clusters that were tried


class KMeans(Kind[Any]):  # `Clusters` have no loss, so they are no whole `Predictor`
    name = "kmeans"
    noun = "K-means"
    own_options = ("clusters",)
    has_target = False
    indivisible = "A cluster is no sum of one term for each column, so it can't be explained as one."
    simplest = "one cluster"

    @dataclass(frozen=True)
    class Saved(SavedParameters[Any]):
        centers: Array
        scale: Array

        def predictor(self, design: Design, loss: Loss) -> "Clusters":
            from downslope.models.clusters import Clusters

            check_array(self.centers, "centers", (len(self.centers), len(design.names)))
            check_array(self.scale, "scale", (len(design.names),))
            require((self.scale > 0).all(), "`scale` must be above 0")
            return Clusters(self.centers, self.scale)

    def check_options(self, options: "Options") -> None:
        if options.clusters is None:
            raise InputError(
                f"K-means needs the number of clusters, such as {named('clusters', 3)}, or {named('clusters', 'auto')}."
            )
        for name in ("loss", "link", "exposure", "trials"):
            if getattr(options, name) is not None:
                raise InputError(f"K-means takes no {named(name)}.")
        if options.interval:
            raise InputError(f"{named('interval')} is for a model of a number. K-means predicts none.")
        super().check_options(options)

    def fit(self, task: Task) -> Fit["Clusters"]:
        from downslope.models.clusters import choose_clusters, fit_clusters

        rows, design, settings, n_clusters = task.rows, task.design, task.options.settings, task.options.clusters
        assert n_clusters is not None
        fit_rows = partial(fit_clusters, rows, settings=settings, names=design.names, categorical=design.categorical)
        if n_clusters != "auto":
            fit = fit_rows(n_clusters)
            return Fit(fit.model, fit.descent, fit.notes, fit, sizes=_whole_where_possible(fit.sizes))
        choice = choose_clusters(rows, settings, design.names, design.categorical)
        fit = fit_rows(choice.k, scale=choice.scale)
        evidence = ClusterEvidence(
            clusters=choice.tried.tolist(),
            explained=choice.explained.tolist(),
            depth=choice.depths.tolist(),
            clear=choice.clear.tolist(),
        )
        notes, sizes = [*fit.notes, choice.note], _whole_where_possible(fit.sizes)
        return Fit(fit.model, fit.descent, notes, fit, sizes=sizes, cluster_evidence=evidence)

    def constant(self, rows: Rows, predictor: "Clusters") -> Array:
        return describe_columns(rows).mean

    def tally(self, rows: Rows, predictor: "Clusters", yardstick: Yardstick) -> Tally:
        assert yardstick.constant is not None
        return tally_clusters(rows, predictor, yardstick.constant)

    def raw(self, predictor: "Clusters", block: Block) -> Array:
        return predictor.predict(block.X)

    def predicted(self, predictor: "Clusters", raw: Array) -> Array:
        return raw

    def findings(self, model: FittedModel["Clusters"], rows: KeptRows) -> list[Statement]:
        return of_clusters(model.predictor.centers, np.array(model.sizes, float), rows.block, model.design)

    def details(self, model: FittedModel["Clusters"]) -> dict[str, Any]:
        centres = [dict(zip(model.design.names, centre, strict=True)) for centre in model.predictor.centers.tolist()]
        return {"centers": centres, "sizes": model.sizes}

    def title(self, model: FittedModel["Clusters"]) -> str:
        return f"{self.noun} with {count(len(model.predictor.centers), 'cluster')}"

    def loss_in_words(self, predictor: "Clusters") -> str:
        return "the mean squared distance to the nearest centre"

    def sections(self, model: FittedModel["Clusters"]) -> list[Section]:
        evidence = model.cluster_evidence
        if evidence is None or not evidence["clusters"]:
            return [_centres(model)]
        return [_how_many(evidence, len(model.predictor.centers)), _centres(model)]

    def arrival(self, model: FittedModel["Clusters"]) -> str:
        if len(model.predictor.centers) == 1:
            return "One cluster's centre is the mean of the rows."
        return super().arrival(model)

    def check_results(self, model: FittedModel["Clusters"]) -> None:
        check_array(np.array(model.sizes, float), "sizes", (len(model.predictor.centers),))
        if model.descent.verdict != "diverged":
            check_array(np.array(model.constant, float), "constant", model.predictor.scale.shape)
        if evidence := model.cluster_evidence:
            lengths = {len(evidence[name]) for name in ("clusters", "explained", "depth", "clear")}
            require(len(lengths) == 1, "`cluster_evidence` is ragged")


def _whole_where_possible(sizes: Array) -> list[int | float]:
    return [int(size) if size == round(size) else size for size in sizes.tolist()]


def _how_many(evidence: ClusterEvidence, chosen: int) -> Section:
    cells = [["clusters", "explained", "gap", ""]]
    for place, n_clusters in enumerate(evidence["clusters"]):
        if n_clusters > max(chosen + SHOWN_PAST_CHOICE, FEWEST_SHOWN):
            continue
        mark = "clear" if evidence["clear"][place] else ""
        if n_clusters == chosen:
            mark = "chosen"
        cells.append([str(n_clusters), percent(evidence["explained"][place]), percent(evidence["depth"][place]), mark])
    remark = (
        "The gap is how much scarcer rows are midway between two clusters than at their centres, for the worst pair."
    )
    return Section("How many clusters", table=cells, ends_in_text=True, remark=remark)


def _centres(model: FittedModel["Clusters"]) -> Section:
    """With a line for each cluster, or for each input if those would make the lines too long."""
    names, is_level, n_clusters = model.design.names, model.design.categorical, len(model.predictor.centers)
    is_long = len(names) > n_clusters and sum(max(len(name), 9) + 3 for name in names) > 80
    most_clusters, most_inputs = (MOST_CLASSES_SHOWN, MOST_LINES) if is_long else (MOST_LINES, MANY_LINES)
    centres = model.predictor.centers[:most_clusters]
    centres = np.where(abs(centres) < ROUNDING * model.predictor.scale, 0.0, centres)
    sizes = (model.sizes or [])[:most_clusters]
    cells = [["cluster", *map(str, range(len(centres)))], ["size", *map(number, sizes)]]
    for j, name in enumerate(names[:most_inputs]):
        cells.append([name, *_spelled(centres[:, j], is_level[j])])

    lead = "In the columns' own units."
    if is_level.any():
        lead += " A level has its share of the rows."
    if is_long:
        remark = _left_out(n_clusters - most_clusters, "clusters")
        return Section("Centres", lead, table=cells, n_lines=len(names) + 1, remark=remark)
    transposed = [list(line) for line in zip(*cells, strict=True)]
    remark = _left_out(len(names) - most_inputs, "columns")
    return Section("Centres", lead, table=transposed, n_lines=n_clusters, remark=remark)


def _spelled(values: Array, is_level: bool) -> list[str]:
    if is_level:
        return [percent(share) for share in values.round(6)]
    digits = 4 if np.ptp(values) > 0.01 * abs(values).max() else 6  # as years and dates need
    return [number(value, digits) for value in values.tolist()]


def _left_out(n_more: int, what: str) -> str:
    return f"{named('json')} lists {n_more:,} more {what}." if n_more > 0 else ""
