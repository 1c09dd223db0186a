"""One call of `train`: measure the start, find the rate, descend, and judge."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import torch

from downslope.descent import Assessment, Ending, Point, Run, conclude, descend, make_rng
from downslope.errors import InputError
from downslope.models.module.batches import NO_BATCHES, Batch, check_readable_again, deal, size_of
from downslope.models.module.learner import Learner, Loss
from downslope.models.module.monitor import Check, Monitor
from downslope.models.module.result import Layer, Training
from downslope.models.module.schedules import MOST_STEPS, schedule_for
from downslope.models.module.trainer import NO_PARAMS, READ_EVERY, InTheModel, Trainer
from downslope.models.module.trials import UNSEEN_BATCHES, choose_rate, trial_length
from downslope.models.module.verdict import Evidence, judge
from downslope.progress import Progress
from downslope.settings import Settings
from downslope.text import count

SAMPLE_BATCHES = 16  # of the training ones, which are watched where none are held out
MOST_RESTARTS = 3


class Opening(NamedTuple):
    """The first training batches."""

    for_trials: list[Batch]
    sample: list[Batch]
    is_whole: bool  # the sample is all that there is
    loss: float  # on the sample, before any step


def train_module(
    model: torch.nn.Module,
    loss: Loss,
    batches: Iterable[Batch] | None,
    held_out: Iterable[Batch] | None,
    steps: int | None,
    settings: Settings,
) -> Training:
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}. For a function, use minimize.")
    if isinstance(loss, torch.nn.modules.loss._Loss) or not callable(loss):
        raise InputError(
            "loss must be a function of the model and a batch, such as "
            "lambda model, batch: F.mse_loss(model(batch[0]), batch[1])."
        )
    check_readable_again("batches", batches)
    check_readable_again("held_out", held_out)
    seed = int(make_rng(settings.random_state).integers(2**62))
    # A loader's batches are fresh in a plain loop, so a loss may spoil them. A list's are used again there too.
    learner = Learner(model, loss, seed, copies_batches=not isinstance(batches, list | tuple | None))
    with learner.keeping_modes(), learner.same_random_numbers(), torch.enable_grad(), Progress() as progress:
        if not model.training:  # else a part that the user has put in eval mode, such as frozen batch norm, stays so
            model.train()
        progress.begin("Finding the rate")
        try:
            return _train(learner, NO_BATCHES if batches is None else batches, held_out, steps, settings, progress)
        finally:
            model.zero_grad()


def _train(
    learner: Learner,
    batches: Iterable[Batch],
    held_out: Iterable[Batch] | None,
    steps: int | None,
    settings: Settings,
    progress: Progress,
) -> Training:
    opening = _read_opening(learner, batches, trial_length(steps) + UNSEEN_BATCHES)
    monitor = _start_watching(learner, opening, held_out)
    trainer = Trainer(
        learner,
        batches,
        monitor,
        read_every=READ_EVERY if settings.callback is None else 1,  # a callback may look at the model
        least_between_checks=_least_between_checks(monitor.watched, opening.sample, steps),
    )
    start = Point(NO_PARAMS, opening.loss, NO_PARAMS)
    shown = replace(settings, callback=progress.around(settings.callback))
    run = Run(InTheModel(), start, shown, steps or MOST_STEPS)
    trials: dict[float, float] = {}
    try:
        with suppress(KeyboardInterrupt):
            rate = settings.learning_rate
            if rate is None:
                rate, trials = choose_rate(learner, monitor.best_weights, opening.for_trials, steps)
            trainer.schedule = schedule_for(rate, learner.passes, steps)
            progress.begin("Training", steps and steps - learner.passes)
            _descend(trainer, run, may_restart=settings.learning_rate is None)
        if run.ending is not Ending.DIVERGED:
            trainer.check(is_last=True)  # of the steps before Ctrl-C or a callback's stop
    finally:
        learner.restore(monitor.best_weights)
    return _conclude(trainer, run, opening, trials, has_held_out=held_out is not None)


def _read_opening(learner: Learner, batches: Iterable[Batch], n_for_trials: int) -> Opening:
    """A batch whose loss isn't finite is left out here. The run itself names it, when it gets there."""
    dealt = list(islice(deal(batches), max(n_for_trials, SAMPLE_BATCHES + 1)))
    first_epoch = [one.batch for one in dealt if one.epoch == 1]
    losses = learner.evaluate(first_epoch)
    usable = [batch for batch, loss in zip(first_epoch, losses, strict=True) if math.isfinite(loss)]
    if not usable:
        raise InputError(f"The loss is {losses[0]} before any step. Look for NaN in the data, the weights or the loss.")
    return Opening(
        for_trials=list(islice(cycle(usable), n_for_trials)),
        sample=usable[:SAMPLE_BATCHES],
        is_whole=len(first_epoch) <= SAMPLE_BATCHES,
        loss=float(np.mean(losses[np.isfinite(losses)][:SAMPLE_BATCHES])),
    )


def _start_watching(learner: Learner, opening: Opening, held_out: Iterable[Batch] | None) -> Monitor:
    if held_out is None:
        return Monitor(learner, opening.sample, Check(0, opening.loss, opening.loss), is_sample=not opening.is_whole)
    losses = learner.evaluate(held_out)
    if not len(losses):
        raise InputError("held_out is empty. Give it batches, or leave it out.")
    if not np.isfinite(losses).all():
        bad = int(np.argmin(np.isfinite(losses)))
        raise InputError(f"The loss on held-out batch {bad:,} (counting from 0) is {losses[bad]} before any step.")
    return Monitor(learner, held_out, Check(0, opening.loss, float(np.mean(losses))), is_sample=False)


def _least_between_checks(watched: Iterable[Batch], sample: list[Batch], steps: int | None) -> int:
    """Two steps for each batch's worth that a check reads, so that checks add a sixth. But five in any run."""
    batches_worth = sum(map(size_of, watched)) * len(sample) // size_of(sample)
    between = max(READ_EVERY, 2 * batches_worth)
    return between if steps is None else max(min(between, steps // 5), 1)


def _descend(trainer: Trainer, run: Run, may_restart: bool) -> None:
    """A rate of our own choosing that blows up later is ours to mend."""
    for restarts_left in range(MOST_RESTARTS if may_restart else 0, -1, -1):
        descend(InTheModel(), trainer, run, trainer.has_finished)
        if run.ending is not Ending.DIVERGED:
            return
        trainer.find_cause()
        if not restarts_left or trainer.batch_is_to_blame or trainer.schedule.is_over(trainer.learner.passes):
            return
        trainer.restart()


def _conclude(trainer: Trainer, run: Run, opening: Opening, trials: dict[float, float], has_held_out: bool) -> Training:
    learner, monitor = trainer.learner, trainer.monitor
    layers = tuple(
        Layer(name, tuple(parameter.shape), not parameter.requires_grad, trainer.had_gradient(parameter))
        for name, parameter in learner.model.named_parameters()
    )
    rate_was_given = run.settings.learning_rate is not None
    ruling = judge(Evidence(trainer, run.ending, layers, rate_was_given, has_held_out))
    rate = trainer.schedule.peak or None
    method = "SOAP" if rate is None else f"SOAP at rate {rate:g}"
    if trials:
        method += f", after {count(len(trials), 'trial')}"
    descent = conclude(run, Assessment(at_minimum=False, ruling=ruling), learner.passes, method)
    steps, training, watched = map(np.array, zip(*monitor.checks, strict=True))
    descent = replace(
        descent,
        cost=float(np.mean(learner.evaluate(opening.sample))),
        iterations=trainer.step,
        steps=steps,
        costs=training if has_held_out else watched,
        held_out_costs=watched if has_held_out else None,
        path=np.empty((len(steps), 0)),
        rate=rate,
    )
    return Training(
        **vars(descent),
        best_step=monitor.best.step,
        held_out_cost=monitor.best.watched if has_held_out else None,
        trials=trials,
        layers=layers,
        bad_batch=None if trainer.failure is None else trainer.failure.dealt.batch,
    )
