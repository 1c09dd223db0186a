"""A neural network."""

from dataclasses import replace
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.rows.counted import written_out
from downslope.tables.design.encoding import Design
from downslope.tables.files.saved_values import array, require
from downslope.tables.kinds.base import Fitted, Kind, Task
from downslope.tables.present.parameter_tables import importance
from downslope.tables.present.sections import Section
from downslope.text import listing

MOST_WRITTEN_OUT = 50_000  # rows


class Neural(Kind):
    name, noun = "neural", "Neural network"
    needs_batches = True
    indivisible = (
        "A network's prediction is no sum of one term for each column, so it can't be explained as one. Its summary "
        "says which columns matter, and downslope.plot.effects shows how."
    )

    def fit(self, task: Task) -> Fitted:
        from downslope.models.network import fit_network

        options, design, loss = task.options, task.design, self.loss_for(task.options, task.design)
        settings = replace(options.settings, standardize=options.settings.standardizes())  # even if X is sparse
        rows, counts = task.rows, task.folds.counts
        if counts is not None:
            rows = written_out(rows, counts, max(MOST_WRITTEN_OUT, rows.n_rows))
        fit = fit_network(rows, loss, settings, options.layers, "relu", design.names, design.categorical)
        return Fitted(fit, {})

    def subject(self, model: Any) -> str:
        sizes = [str(len(units)) for units in model.predictor.biases[:-1]]
        layers = "a hidden layer" if len(sizes) == 1 else "hidden layers"
        return f"{super().subject(model)}, with {layers} of {listing(sizes)} units"

    def sections(self, model: Any) -> list[Section]:
        return importance(model, "is shuffled")

    def saved(self, predictor: Any) -> dict[str, Any]:
        return {name: getattr(predictor, name) for name in ("weights", "biases", "activation")}

    def restored(self, saved: dict[str, Any], design: Design, loss: Any) -> tuple[Any, Array]:
        from downslope.models.network import ACTIVATIONS, Network

        sizes = [len(design.names), *map(len, saved["biases"][:-1]), loss.outputs]
        require(len(saved["weights"]) == len(saved["biases"]) > 0, "its layers don't match")
        require(saved["activation"] in ACTIVATIONS, "its activation is unknown")
        weights = [array(layer, "weights", (sizes[i], sizes[i + 1])) for i, layer in enumerate(saved["weights"])]
        biases = [array(layer, "biases", (sizes[i + 1],)) for i, layer in enumerate(saved["biases"])]
        params = np.concatenate([part.ravel() for layer in zip(weights, biases, strict=True) for part in layer])
        return Network(weights, biases, saved["activation"], loss), params
