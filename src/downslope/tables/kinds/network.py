"""A neural network."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from downslope.arrays import Array, Matrix
from downslope.costs import Loss
from downslope.rows.counted import written_out
from downslope.tables.design.encoding import Design
from downslope.tables.estimates.means import Features
from downslope.tables.files.records import check_array, require
from downslope.tables.fitted import FittedModel
from downslope.tables.kinds.base import Fit, Kind, SavedParameters, Task
from downslope.tables.present.parameter_tables import importance
from downslope.tables.present.sections import Section
from downslope.text import listing

if TYPE_CHECKING:  # an engine loads only when it is used
    from downslope.models.network import Network

MOST_WRITTEN_OUT = 50_000  # rows


class Neural(Kind["Network"]):
    name = "neural"
    noun = "Neural network"
    own_options = ("hidden",)
    needs_batches = True
    indivisible = (
        "A network's prediction is no sum of one term for each column, so it can't be explained as one. Its summary "
        "says which columns matter, and downslope.plot.effects shows how."
    )

    @dataclass(frozen=True)
    class Saved(SavedParameters["Network"]):
        weights: list[Array]
        biases: list[Array]
        activation: str

        def predictor(self, design: Design, loss: Loss) -> "Network":
            from downslope.models.network import ACTIVATIONS, Network

            require(len(self.weights) == len(self.biases) > 0, "its layers don't match")
            require(self.activation in ACTIVATIONS, "its activation is unknown")
            sizes = [len(design.names), *(biases.size for biases in self.biases[:-1]), loss.outputs]
            for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
                check_array(weights, "weights", (sizes[layer], sizes[layer + 1]))
                check_array(biases, "biases", (sizes[layer + 1],))
            return Network(self.weights, self.biases, self.activation, loss)

    def fit(self, task: Task) -> Fit["Network"]:
        from downslope.models.network import fit_network

        options, design, rows = task.options, task.design, task.rows
        loss = self.loss_for(options, design)
        settings = replace(options.settings, standardize=options.settings.standardizes())  # even if X is sparse
        if task.folds.counts is not None:
            rows = written_out(rows, task.folds.counts, max(MOST_WRITTEN_OUT, rows.n_rows))
        fit = fit_network(rows, loss, settings, options.layers, "relu", design.names, design.categorical)
        return Fit(fit.model, fit.descent, fit.notes, fit, l2=fit.l2)

    def features(self, predictor: "Network") -> Features:
        return partial(_last_hidden_layer, predictor)

    def subject(self, model: FittedModel["Network"]) -> str:
        sizes = [str(len(units)) for units in model.predictor.biases[:-1]]
        layers = "a hidden layer" if len(sizes) == 1 else "hidden layers"
        return f"{super().subject(model)}, with {layers} of {listing(sizes)} units"

    def sections(self, model: FittedModel["Network"]) -> list[Section]:
        return importance(model, "is shuffled")


def _last_hidden_layer(network: "Network", X: Matrix) -> Matrix:
    """The output is linear in it, and the layers before it are taken as given."""
    from downslope.models.network.layers import ACTIVATIONS, forward

    return forward(list(zip(network.weights, network.biases, strict=True)), ACTIVATIONS[network.activation], X)[-2]
