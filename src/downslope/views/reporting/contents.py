"""What a report says, and in which order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from downslope.caching import cached_property
from downslope.models.module.result import Training
from downslope.tables.estimates.study import Statement, Study
from downslope.tables.fitted import FittedModel
from downslope.tables.present import description
from downslope.tables.present.headline import Judged, headline
from downslope.tables.present.sections import Section, listed
from downslope.tables.scores.scoring import scores_from
from downslope.text import count, cut, number
from downslope.views.figures.additive import draw_pairs
from downslope.views.figures.cost import draw_cost
from downslope.views.figures.drawing import Drawing
from downslope.views.figures.effects import draw_effects
from downslope.views.figures.fit import draw_fit
from downslope.views.figures.landscape import Terrain, draw_contour, draw_surface
from downslope.views.figures.path import path_of
from downslope.views.figures.plane import choose_plane
from downslope.views.figures.residuals import draw_residuals
from downslope.views.figures.slices import draw_slices
from downslope.views.reporting import training
from downslope.views.subjects import FunctionSubject, ModelSubject, Subject
from downslope.views.subjects.forms import tabulated, values_of

Part = Section | Drawing
ROUNDING = 1e-9  # of a cost
MOST_IN_TITLE = 200  # characters of a formula


@dataclass(frozen=True, eq=False)
class Contents:
    """A table's fit has a `model`, which describes itself. Any other has only its numbers."""

    subject: Subject
    model: FittedModel | None

    @property
    def fitted(self) -> ModelSubject | None:
        """The subject, if it has rows."""
        return self.subject if isinstance(self.subject, ModelSubject) else None

    @property
    def title(self) -> str:
        subject = self.subject
        if self.model is not None:
            return self.model.kind.title(self.model)
        if isinstance(subject, FunctionSubject):
            formula = " ".join(subject.cost.split()) if isinstance(subject.cost, str) else "a function"
            return f"Minimising {cut(formula, MOST_IN_TITLE)}"
        if isinstance(subject.descent, Training):
            return training.title_of(subject.descent)
        return self.fitted.form.title if self.fitted else "A descent"

    @property
    def rows(self) -> str:
        if self.model is not None:
            return f"Fitted to {description.rows_of(self.model)}."
        return f"Fitted to {count(self.fitted.data.n_rows, 'row')}." if self.fitted else ""

    @property
    def notes(self) -> list[str]:
        if self.model is not None:
            return self.model.notes
        return self.fitted.fit.notes if self.fitted and self.fitted.fit else []

    @property
    def explanation(self) -> str:
        return description.explanation(self.subject.descent, self.notes)

    @property
    def has_findings(self) -> bool:
        """A run that fell short has found nothing that can be trusted."""
        return self.subject.descent.succeeded and bool(self.model or self.fitted)

    @property
    def descent_leads(self) -> bool:
        """Whoever names a rule wants to see how it went."""
        by_auto = self.model.by_auto if self.model else self.fitted and self.fitted.recipe.settings.automatic
        return not (self.has_findings and by_auto)

    # What the model found

    @cached_property
    def _judged(self) -> Judged:
        """Of a fit that has no model."""
        assert self.fitted is not None
        tally = self.fitted.form.tally(self.fitted.descent.params)
        scores = {name: score for name, score in scores_from(tally).items() if np.isfinite(score)}
        scores.pop("constant_loss", None)
        return Judged("On these rows", scores, tally.get("confusion"))

    @property
    def _study(self) -> Study | None:
        return self.model.study if self.model else self.fitted.study if self.fitted else None

    @property
    def opening(self) -> Section:
        if self.model is not None:
            return description.opening(self.model)
        assert self.fitted is not None
        data, study = self.fitted.data, self._study
        section = Section(lead=headline(self._judged, data.target, data.classes, self.fitted.form.loss, ""))
        if study and self.has_target:
            section.remark = description.about_findings(bool(study.findings), study.n_rows, data.n_rows)
        return section

    @property
    def findings(self) -> list[Statement]:
        return self._study.findings if self._study else []

    @property
    def has_target(self) -> bool:
        if self.model is not None:
            return self.model.kind.has_target
        return self.fitted is None or self.fitted.form.loss is not None

    @property
    def is_tested(self) -> bool:
        return bool(
            self.model and (self.model.folds or self.model.rows_held_out or (self._study and self._study.unseen))
        )

    @property
    def success(self) -> str:
        return description.success(self.model) if self.model else ""

    def results(self) -> Iterator[Part]:
        """The effects, the residuals and then the numbers."""
        model, descent = self.model, self.subject.descent
        if self.has_findings:
            yield from self._effects()
            if self.fitted and not self.descent_leads:  # else the descent has played it already
                yield draw_fit(self.fitted.at_its_end())
            yield from self._residuals()
        if descent.verdict == "diverged":
            yield from _where_the_minimum_is(self.subject)
        elif model is not None:
            yield from description.results(model)
        elif self.fitted:
            yield from [self._score_table(self.fitted), self.fitted.form.listing(descent, self.fitted.names)]
        if path := path_of(self.subject):
            yield path
        yield from description.notes_of(model) if model else listed("Notes", self.notes)

    def _effects(self) -> Iterator[Drawing]:
        """With one column, the picture of the fit shows all there is."""
        fitted, study = self.fitted, self._study
        is_shown_by_the_fit = (
            fitted and fitted.form.has_path and len(fitted.data.columns) == 1 and fitted.form.is_in_units
        )
        if study and study.profiles and not is_shown_by_the_fit:
            yield draw_effects(self.subject)
        if self.model is not None and (pairs := draw_pairs(self.model)):
            yield pairs

    def _residuals(self) -> Iterator[Drawing]:
        fitted = self.fitted
        if not fitted or not self.has_target or fitted.predictor.loss.censored or not fitted.form.is_in_units:
            return
        if not fitted.data.classes or fitted.predictor.loss.gives_probabilities:
            yield draw_residuals(fitted)

    def _score_table(self, fitted: ModelSubject) -> Section:
        data = fitted.data
        columns = {"these rows" if data.is_whole else f"{data.block.X.shape[0]:,} of the rows": self._judged.scores}
        table = description.score_table(columns, data.classes, "the mean of the model's own loss", "")
        return Section("How well it does", table=table, ends_in_text=True)

    # How the fit went

    def descent(self) -> Iterator[Part]:
        subject, fitted, descent = self.subject, self.fitted, self.subject.descent
        if isinstance(descent, Training):
            yield from training.parts_of(descent)
            return
        if not (self.model or fitted or descent.verdict == "diverged"):  # a function's result is where it ended
            yield tabulated("Parameters", subject.names, values_of(descent, subject.names))
        yield self._costs()
        if fitted and self.descent_leads:
            yield draw_fit(fitted)
        if not self.descent_leads and np.ptp(descent.costs) <= ROUNDING * abs(descent.cost):
            return  # it started at the minimum, so a picture would show only rounding
        if len(descent.costs) > 1:
            yield draw_cost(subject)
        # A map of two directions among a network's thousands, or among the centres', says little and takes long.
        if isinstance(subject, FunctionSubject) or (fitted and fitted.has_cheap_map):
            terrain = Terrain(subject, choose_plane(subject), grid=min(subject.grid, 80))
            yield draw_contour(subject, terrain)
            if self.descent_leads and not terrain.flat:
                yield draw_surface(subject, terrain)
            if descent.params.size <= 2 and descent.rate is not None:
                yield draw_slices(subject)

    def _costs(self) -> Section:
        """Several numbers go by the name of cost or loss, so each is told from the others here."""
        descent, lines = self.subject.descent, []
        scores = self.model.scores if self.model else self._judged.scores if self.has_findings else {}
        loss, held_out = scores.get("loss", descent.cost), descent.held_out_costs
        is_sampled = self.model is None and self.fitted is not None and not self.fitted.data.is_whole
        is_other = not is_sampled and number(loss, 5) != number(descent.cost, 5)
        meaning = "what the descent made as small as it could" if descent.succeeded else "where the descent stopped"
        if held_out is not None:
            meaning = "what training lowered: the loss on the rows it trained on, plus any penalty on the weights"
        elif is_other:
            meaning += ": the loss plus the penalty"
        elif scores:
            meaning += ": the loss" * (not is_sampled)
        lines.append(["cost", number(descent.cost, 8), meaning])
        if held_out is not None:
            unseen = "the loss on fitted rows that were kept from a training run, to tell when to stop"
            unseen += (
                ". The scores' own test is apart from this" if self.is_tested else ". It is the best guide to new rows"
            )
            lines.append(["held-out cost", number(held_out[-1], 4), unseen])
        if is_other:
            lines.append(["loss", number(loss, 4), "on all the fitted rows, with no penalty, as among the scores"])
        if descent.gap is not None:
            lines.append(["gap", number(descent.gap, 3), "how far the cost may be above its minimum"])
        lines.append(["iterations", f"{descent.iterations:,}", f"of {descent.method}"])
        return Section(table=[["", "", ""], *lines], ends_in_text=True)


def _where_the_minimum_is(subject: Subject) -> list[Section]:
    if subject.descent.best is None:
        return []
    remark = "The run's own values blew up and mean nothing. These are what the default optimizer finds."
    return [tabulated("Where the minimum is", subject.names, {"value": subject.descent.best}, remark)]
