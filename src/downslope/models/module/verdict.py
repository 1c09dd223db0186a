"""What the checks of a training run show. None of it proves a minimum, and no verdict claims one."""

from dataclasses import dataclass

from downslope.descent import Ending
from downslope.descent.cures import Advice, Cure
from downslope.descent.result import Ruling
from downslope.models.module.monitor import Monitor
from downslope.models.module.result import Layer, without_gradient
from downslope.models.module.schedules import CUT, UntilFlat
from downslope.models.module.trainer import Trainer
from downslope.text import apart, count, listing, number

LEAST_FALL = 1e-5  # of the first loss. Less is rounding
BLOWN_UP = 10  # times the first loss


@dataclass(frozen=True)
class Evidence:
    trainer: Trainer
    ending: Ending | None  # None after Ctrl-C
    layers: tuple[Layer, ...]
    rate_was_given: bool
    has_held_out: bool

    @property
    def monitor(self) -> Monitor:
        return self.trainer.monitor

    @property
    def has_any_gradient(self) -> bool:
        return any(layer.had_gradient for layer in self.layers)

    @property
    def loss(self) -> str:
        return "held-out loss" if self.has_held_out else "training loss"

    @property
    def steps(self) -> str:
        return count(self.trainer.step, "step")

    @property
    def fell(self) -> str:
        start, best = apart([self.monitor.checks[0].watched, self.monitor.best.watched], 4)
        return f"The {self.loss} fell from {start} to {best}"

    @property
    def kept(self) -> str:
        best = self.monitor.best
        if not best.step:
            return "The model has its first weights again."
        return f"The model has the weights of step {best.step:,}, with a {self.loss} of {number(best.watched, 4)}."

    @property
    def large_rate(self) -> Advice:
        rate = self.trainer.schedule.peak
        cure = {"learning_rate": None if self.rate_was_given else float(f"{rate / CUT:.2g}")}
        return Advice("large rate", f"Steps at rate {rate:g} were too long.", [cure])


def judge(evidence: Evidence) -> Ruling:
    verdict, words, advice = _course_of(evidence)
    if (names := without_gradient(evidence.layers)) and evidence.has_any_gradient:
        words += f" No gradient reached {listing(names)}: if that is meant, set requires_grad=False there."
    return Ruling(verdict, words, advice)


def _course_of(evidence: Evidence) -> Ruling:
    monitor, schedule = evidence.monitor, evidence.trainer.schedule
    start, best, last = monitor.checks[0], monitor.best, monitor.checks[-1]
    if evidence.ending is Ending.DIVERGED:
        return _diverged(evidence)
    if evidence.ending is None:
        words = f"Ctrl-C stopped it after {evidence.steps}. {evidence.kept}"
        return Ruling("unfinished", words, Advice("interrupt", ""))
    if evidence.ending is Ending.CALLBACK:
        words = f"The callback stopped it after {evidence.steps}. {evidence.kept}"
        return Ruling("unfinished", words, Advice("callback", ""))
    if last.training - start.training > BLOWN_UP * abs(start.training) and last.watched > start.watched:
        return _diverged(evidence)
    if start.watched - best.watched <= LEAST_FALL * abs(start.watched):
        return _no_progress(evidence)
    if evidence.has_held_out and monitor.lasting_rise > monitor.noticeable and last.training < best.training:
        return _overfitted(evidence)
    if last.watched > (start.watched + best.watched) / 2 and last.training > best.training:
        words = f"{evidence.fell}, and then training fell apart: it ended at {last.watched:.4g}. {evidence.kept}"
        return Ruling("unfinished", words, evidence.large_rate)
    fell_lately = monitor.gain_since(last.step / 2) > monitor.noticeable
    if fell_lately and not (isinstance(schedule, UntilFlat) and schedule.is_flat):
        return _still_falling(evidence)
    stopped = "all but stopped" if fell_lately else "stopped"
    words = f"{evidence.fell} in {evidence.steps}, and has {stopped} falling. That is no proof of a minimum."
    if not evidence.has_held_out and evidence.trainer.has_batches:
        words += " With no held_out, overfitting would go unseen."
    return Ruling("settled", words, None)


def _diverged(evidence: Evidence) -> Ruling:
    trainer = evidence.trainer
    if trainer.failure is None:
        return Ruling("diverged", f"The loss blew up by step {trainer.step:,}. {evidence.kept}", evidence.large_rate)
    step, dealt = trainer.failure
    words = f"The loss or its gradient was NaN or infinite at step {step:,}"
    if trainer.has_batches:
        words += f", on batch {dealt.position:,} (counting from 0) of epoch {dealt.epoch:,}"
    words += f". {evidence.kept}"
    if not trainer.batch_is_to_blame:
        return Ruling("diverged", words, evidence.large_rate)
    reason = "It fails at those weights too, so the rate is not the cause. Look for a log, a root or a division at 0"
    if not trainer.has_batches:
        return Ruling("diverged", words, Advice("domain", f"{reason} in the loss."))
    reason += " in the loss, and for NaN or infinity in that batch, which the result holds as bad_batch."
    return Ruling("diverged", words, Advice("bad batch", reason))


def _no_progress(evidence: Evidence) -> Ruling:
    start, last = evidence.monitor.checks[0], evidence.monitor.checks[-1]
    words = f"The {evidence.loss} never beat its start, {number(start.watched, 4)}, in {evidence.steps}."
    if not evidence.has_any_gradient:
        reason = "Every gradient was 0. Look for rounding or a threshold in the loss, or for weights that are all 0."
        return Ruling("unfinished", words, Advice("no gradient", reason))
    if not evidence.monitor.best.step:
        words += f" {evidence.kept}"
    cures: list[Cure] = []
    if evidence.has_held_out and start.training - last.training > 0.1 * abs(start.training):
        reason = "The training loss did fall, so what the model learnt doesn't hold for the held-out batches."
    elif evidence.rate_was_given:
        reason = "The rate may be far too small or too large."
        cures.append({"learning_rate": None})
    else:
        reason = "The model may be trained already, or its inputs may say nothing of the targets."
    return Ruling("unfinished", words, Advice("no progress", reason, cures))


def _overfitted(evidence: Evidence) -> Ruling:
    best, last = evidence.monitor.best, evidence.monitor.checks[-1]
    words = (
        f"{evidence.fell} at step {best.step:,}, and then rose to {apart([last.watched, best.watched], 4)[0]} while "
        "the training loss went on falling. That is overfitting, so the best weights were restored."
    )
    passes = evidence.trainer.learner.passes
    enough = passes - last.step + 2 * best.step  # a rate that falls to 0 takes twice as long to get as far
    reason = "More data, dropout or a penalty may go lower."
    if enough > 0.75 * passes:
        return Ruling("settled", words, Advice("overfitting", reason))
    return Ruling("settled", words, Advice("overfitting", f"{reason} Fewer steps would do.", [{"steps": enough}]))


def _still_falling(evidence: Evidence) -> Ruling:
    monitor, trainer = evidence.monitor, evidence.trainer
    halfway = apart([monitor.lowest(until=trainer.step / 2), monitor.best.watched], 4)[0]
    words = f"{evidence.fell} in {evidence.steps}, and is still falling: halfway it was {halfway}."
    more: Cure = {"steps": 3 * trainer.learner.passes}
    if evidence.rate_was_given:
        advice = Advice("iterations", "It needs more steps, or a better rate.", [more, {"learning_rate": None}])
    else:  # new trials on the trained weights would find a lower rate, which gets less far
        advice = Advice("iterations", "It needs more steps.", [more | {"learning_rate": trainer.schedule.peak}])
    return Ruling("unfinished", words, advice)
