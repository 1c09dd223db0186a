"""Whether a plain linear fit's residuals bend with one of its numbers."""

import numpy as np

from downslope.dialect import named
from downslope.tables.estimates.sample import Sample
from downslope.tables.fitted import FittedModel
from downslope.tables.scores.scoring import raw_predictions
from downslope.text import listing

FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 100, 1_500, 12_000
PLAINLY = 4.5  # standard errors
WORTH_SAYING = 0.02  # of the residuals' variance


def missed_curvature(model: FittedModel, sample: Sample) -> list[str]:
    """A score test for a V and for an S in each number. Its errors are robust, so that no outlier can pass it."""
    design, loss = model.design, model.predictor.loss
    if len(sample.values) < FEWEST_ROWS or design.formula or loss.outputs > 1 or not model.descent.succeeded:
        return []
    places = [j for j, column in enumerate(design.features) if column.kind in ("number", "date") and sample.spreads[j]]
    if not places:
        return []
    step = -(-len(sample.values) // min(max(MOST_CELLS // len(places), 2 * FEWEST_ROWS), MOST_ROWS))
    block = sample.block if step == 1 else sample.block.take(slice(None, None, step))
    with np.errstate(all="ignore"):
        slopes = loss.slope(block.y, raw_predictions(model.predictor, block)) * block.row_weights()
        slopes, z = slopes - slopes.mean(), sample.values[::step].T[places]
        z -= z.mean(axis=1, keepdims=True)
        z /= np.sqrt(np.vecdot(z, z) / len(slopes))[:, None]
        bends = np.array([abs(z), z.clip(-0.7, 0.7)])
        bends -= bends.mean(axis=2, keepdims=True) + z * (np.vecdot(bends, z) / len(slopes))[..., None]
        pulls, squares = (bends @ slopes) ** 2, np.square(bends, out=bends)
        sizes = squares.sum(axis=2)
        clear = (pulls > PLAINLY**2 * (squares @ slopes**2)) & (sizes > 1e-9 * len(slopes))
        shares = np.where(clear, pulls / sizes / (slopes @ slopes), 0.0).max(axis=0)
    names = [design.features[places[j]].name for j in np.argsort(-shares)[:3] if shares[j] > WORTH_SAYING]
    if not names or model.scores.get("r2", 0.0) > 1 - 1e-12:  # rounding errors have patterns too
        return []
    return [f"A straight line misses a bend in {listing(names)}. {named('model', 'additive')} finds such curves."]
