"""What a report says of a model that `train` trained."""

import math
from collections.abc import Iterator

from downslope.models.module.result import Layer, Training
from downslope.tables.present.sections import Section
from downslope.text import number
from downslope.views.figures.cost import draw_cost
from downslope.views.figures.drawing import Drawing
from downslope.views.subjects import Subject


def title_of(training: Training) -> str:
    n_weights = sum(math.prod(layer.shape) for layer in training.layers)
    return f"Training a PyTorch model of {n_weights:,} weights"


def parts_of(training: Training) -> Iterator[Section | Drawing]:
    yield _numbers(training)
    if len(training.costs) > 1:
        yield draw_cost(Subject(training))
    if training.trials:
        lines = [
            [f"{rate:g}", number(loss, 4) if loss < math.inf else "failed"] for rate, loss in training.trials.items()
        ]
        lead = "Each trial took a few steps from the first weights, on the same batches."
        yield Section("Rates that were tried", lead=lead, table=[["rate", "loss"], *lines])
    yield Section("Parameters", table=[["", "shape", ""], *map(_line, training.layers)], ends_in_text=True)


def _numbers(training: Training) -> Section:
    lines = [["cost", number(training.cost, 5), "the loss on the first training batches, in eval mode"]]
    if training.held_out_cost is not None:
        lines.append(["held-out cost", number(training.held_out_cost, 5), "the mean loss of the held-out batches"])
    lines.append(["weights kept", f"{training.best_step:,}", "the step whose weights the model has, with these costs"])
    lines.append(["iterations", f"{training.iterations:,}", f"steps of {training.method}"])
    lines.append(["passes", f"{training.passes:,}", "backward passes, with any trials"])
    return Section(table=[["", "", ""], *lines], ends_in_text=True)


def _line(layer: Layer) -> list[str]:
    shape = " \N{MULTIPLICATION SIGN} ".join(f"{side:,}" for side in layer.shape) or "1"
    if layer.is_frozen:
        return [layer.name, shape, "frozen"]
    return [layer.name, shape, "trained" if layer.had_gradient else "got no gradient"]
