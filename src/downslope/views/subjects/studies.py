"""A study of a model that kept none: an estimator, or one from a file before version 3."""

import numpy as np

from downslope.arrays import is_sparse
from downslope.rows import Block, single_threaded_blas
from downslope.tables.design.encoding import Design
from downslope.tables.estimates.claims import Inquiry
from downslope.tables.estimates.effects import levels_of
from downslope.tables.estimates.kept_rows import KeptRows, most_rows
from downslope.tables.estimates.means import MeanPredictions
from downslope.tables.estimates.posterior import Posterior
from downslope.tables.estimates.profiles import Profile
from downslope.tables.estimates.responses import Evidence
from downslope.tables.estimates.study import Study
from downslope.tables.estimates.tangent import FittedRows
from downslope.tables.fitted import FittedModel
from downslope.tables.present import findings
from downslope.tables.reading.columns import Column
from downslope.views.subjects.data import thinned
from downslope.views.subjects.forms import Form

MOST_COLUMNS = 1_000
SPANNING_ROWS = 1_000


def of_estimator(form: Form) -> Study | None:
    """Its errors are those of a fit with no penalty, which are no smaller than its own."""
    data, model = form.data, form.model
    if len(data.columns) > MOST_COLUMNS:
        return None
    design = Design([Column(name, "number") for name in data.columns], Column(data.target, "number"), data.classes)
    if form.loss is None:
        return Study(data.block.X.shape[0], form.marks(design))
    block = thinned(data.block, most_rows(len(data.columns)))
    X, n_rows = (block.X.toarray() if is_sparse(block.X) else block.X).astype(float), block.X.shape[0]
    rows = KeptRows(design, list(X.T), block._replace(X=None), np.arange(n_rows), data.n_rows)
    with single_threaded_blas(), np.errstate(all="ignore"):
        features = form.kind.features(model)
        posterior = features and Posterior.flat(FittedRows(model, rows.block, n_rows / data.n_rows), features)
        means = MeanPredictions(model, None, features, (posterior,) if posterior else ())
        sizes = abs(model.coefficients).max(axis=0) * X.std(axis=0) if form.kind.is_linear else _likeness(X, block.y)
        evidence = Evidence(rows, means, dict(zip(data.columns, sizes.tolist(), strict=True)))
        inquiry = Inquiry(evidence, form.kind.products(design, model), form.kind.is_linear)
        found = inquiry.findings()
        return Study(n_rows, findings.Wording(evidence).statements(found), findings.profiles(inquiry.responses, found))


def _likeness(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.nan_to_num(abs((y - y.mean()) @ X) / X.std(axis=0))


def over_ranges(model: FittedModel) -> list[Profile]:
    """With no rows, on some that are spread evenly over the ranges and levels that the model knows."""
    if model.extent is None:
        return []
    rng, evenly, values = np.random.default_rng(0), np.linspace(0, 1, SPANNING_ROWS), []
    for column, low, high in zip(model.design.features, model.extent.lows, model.extent.highs, strict=True):
        n_levels = len(levels_of(column))
        values.append(rng.permutation(np.arange(SPANNING_ROWS) % n_levels if n_levels else low + (high - low) * evenly))
    beside = Block(None, np.arange(SPANNING_ROWS) % model.predictor.loss.outputs)
    rows = KeptRows(model.design, values, beside, np.arange(SPANNING_ROWS), SPANNING_ROWS)
    with single_threaded_blas(), np.errstate(all="ignore"):
        evidence = Evidence(rows, model.mean_predictions, model.importance)
        return findings.profiles(Inquiry(evidence, [], model.kind.is_linear).responses, [])
