"""A named rule on a stream: one epoch on each chunk, with the rule's memory carried from one to the next."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.descent import Rule, Stepper, largest_curvature, make_rng, make_rule
from downslope.descent.stepping import ENOUGH_EPOCHS, rate_in_batches
from downslope.models.linear.online.chunk import Chunk
from downslope.models.linear.sgd.objective import RuleObjective


@dataclass(frozen=True, eq=False)
class NamedRule:
    params: Array  # in the data's units
    moved: Array | None = None  # the same, as the rule sees them. Standardising follows the columns as they come
    rule: Rule | None = None
    rng: np.random.Generator | None = None
    noise: float | None = None
    rate: float = math.nan  # on the last chunk
    curvature: float = 0.0  # these two are the most that any chunk has shown, and stand in for a rate
    distance: float = 0.0

    def after(self, chunk: Chunk) -> "NamedRule":
        settings, size = chunk.settings, chunk.settings.batch_size
        coordinates, penalty = chunk.coordinates(chunk.scale is not None, chunk.scale), chunk.penalty
        if chunk.scale is not None:
            penalty = penalty.scaled(np.tile(np.append(chunk.scale, 1.0), chunk.loss.outputs))
        start = penalty.clip(coordinates.from_data_units(self.params) if self.moved is None else self.moved)
        objective = RuleObjective(chunk.rows, chunk.loss, penalty, coordinates)
        noise = chunk.noise_after(self.noise, objective.line(start))
        objective.loss = chunk.loss.with_noise(noise)
        rule = make_rule(settings.optimizer) if self.rule is None else copy.deepcopy(self.rule)
        rng = make_rng(settings.random_state) if self.rng is None else copy.deepcopy(self.rng)

        point, rate, curvature, distance = objective.at(start), settings.learning_rate, self.curvature, self.distance
        if rate is None:
            rounded = RuleObjective(chunk.rows, objective.loss.smoothed(noise), penalty, coordinates)
            own = largest_curvature(lambda params: rounded.at(params).gradient, start, 10)
            own = max(own, float(np.linalg.norm(point.gradient)) / noise) if objective.loss.cornered else own
            distance = max(distance, float(np.linalg.norm(point.gradient)) / own if own else 0.0)
            curvature = max(curvature, own if size is None else rounded.batch_curvature(start, size, rng, own))
            rate = rate_in_batches(rule, curvature or 1.0, distance or 1.0) / math.sqrt(chunk.number)
        compiled = None if size is None else objective.compiled_epoch(rule, size, ENOUGH_EPOCHS)
        stepper = Stepper(rule, rate, size, rng, compiled)
        end = stepper.advance(objective, point, chunk.number) or point
        params = coordinates.in_data_units(end.params)
        return NamedRule(params, end.params, stepper.rule, rng, noise, stepper.rate, curvature, distance)
