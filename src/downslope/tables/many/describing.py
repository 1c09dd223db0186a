"""What is said of many fits, on one page. The terminal and the report both show it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from downslope.caching import cached_property
from downslope.dialect import named
from downslope.tables.many.storage import Common, Fits
from downslope.tables.present import description
from downslope.tables.present.parameter_tables import of_errors
from downslope.tables.present.sections import Section
from downslope.tables.present.side_by_side import Lines, lined_up, scores_of
from downslope.text import count, interval, listing, number, shortened

SIDE_BY_SIDE = 5  # fits in one table
MOST_LISTED = 20  # fits. Of more, only their spread is shown
MOST_ITEMS = 12  # of a list
MOST_IN_HEADING = 20  # characters
QUANTILES = {"lowest": 0, "25%": 0.25, "median": 0.5, "75%": 0.75, "highest": 1}


def headings(fits: Fits, common: Common) -> list[str]:
    """A formula is too long for one, and gets a number."""
    if common.varied == "formula":
        return [f"({place})" for place in range(1, len(fits) + 1)]
    return list(fits)


def table_notes(common: Common) -> list[str]:
    notes = [f"Each column is a level of {common.by.name}."] if common.by else []
    if common.failures:
        notes.append(f"Not fitted: {listing(common.failures)}.")
    return notes


@dataclass(frozen=True, eq=False)
class Page:
    fits: Fits
    common: Common

    @cached_property
    def headings(self) -> dict[str, str]:
        return dict(zip(self.fits, headings(self.fits, self.common), strict=True))

    @cached_property
    def lines(self) -> Lines:
        return lined_up(self.fits, self.common.baselines)

    @property
    def title(self) -> str:
        titles = {model.kind.title(model) for model in self.fits.values()}
        targets = dict.fromkeys(model.design.fitted_target for model in self.fits.values())
        about = titles.pop() if len(titles) == 1 else f"Models of {listing(targets) or 'the rows'}"
        if self.common.by:
            return f"{about}, by {self.common.by.name}: {count(len(self.fits), 'group')}"
        return f"{about}: {count(len(self.fits), self.common.varied)}"

    @property
    def rows(self) -> str:
        sizes = [model.rows for model in self.fits.values()]
        if self.common.by:
            return f"{count(sum(sizes), 'row')} in all"
        return count(sizes[0], "row") if min(sizes) == max(sizes) else f"{min(sizes):,} to {max(sizes):,} rows"

    @property
    def succeeded(self) -> bool:
        return not self.common.failures and all(model.descent.succeeded for model in self.fits.values())

    @property
    def verdict(self) -> str:
        counts = Counter[str](model.descent.verdict for model in self.fits.values())
        counts["not fitted"] = len(self.common.failures)
        return f"Verdicts: {listing(f'{n:,} {verdict}' for verdict, n in counts.items() if n)}."

    @property
    def inputs(self) -> list[Path]:
        return next(iter(self.fits.values())).inputs

    def formulas(self) -> Iterator[Section]:
        if self.common.varied == "formula":
            yield Section("Formulas", items=[f"{heading} {key}" for key, heading in self.headings.items()])

    def results(self) -> Iterator[Section]:
        keys = list(self.fits)
        if len(keys) > MOST_LISTED:
            sections = [self._spread()]
        else:
            size = math.ceil(len(keys) / math.ceil(len(keys) / SIDE_BY_SIDE))
            batches = [keys[first : first + size] for first in range(0, len(keys), size)]
            sections = self._titled("Estimates, each above its 95% interval", map(self._estimates, batches))
            sections += self._titled("How well they do", map(self._scores, batches))
        if self.lines.estimates and self.common.baselines:
            levels = listing((f"{label}={level}" for label, level in self.common.baselines.items()), 20)
            sections[0].lead = f"Where a column varies, its levels are measured against {levels}."
        yield from sections

    @staticmethod
    def _titled(title: str, sections: Iterable[Section]) -> list[Section]:
        filled = [section for section in sections if len(section.table) > 1]
        for section in filled[:1]:
            section.title = title
        return filled

    def _head(self, keys: list[str]) -> list[str]:
        by = self.common.by
        return [by.name if by else "", *shortened([self.headings[key] for key in keys], MOST_IN_HEADING)]

    def _estimates(self, keys: list[str]) -> Section:
        table = [self._head(keys)]
        for name, found in self.lines.estimates.items():
            cells = [found.get(key) for key in keys]
            if any(cells):
                table.append([name, *(number(own.value, 5) if own else "" for own in cells)])
            if any(own and math.isfinite(own.error) for own in cells):
                table.append(["", *(interval(own.low, own.high, 3) if own else "" for own in cells)])
        for label, having in self.lines.absorbed.items():
            table.append([f"{label} effects", *("yes" if key in having else "no" for key in keys)])
        return Section(table=table)

    def _scores(self, keys: list[str]) -> Section:
        fits = {key: self.fits[key] for key in keys}
        table = [self._head(keys), ["rows", *(f"{model.rows:,}" for model in fits.values())]]
        if len({model.kind.name for model in self.fits.values()}) > 1:
            table.append(["model", *(model.kind.name for model in fits.values())])
        for name, scores in scores_of(fits).items():
            table.append([name, *(number(scores.get(key, math.nan), 4) for key in keys)])
        return Section(table=table)

    def _spread(self) -> Section:
        values = {name: [own.value for own in found.values()] for name, found in self.lines.estimates.items()}
        sizes = {"rows": [float(model.rows) for model in self.fits.values()]}
        scores = {name: list(found.values()) for name, found in scores_of(self.fits).items()}
        table = [["", "fits", *QUANTILES]]
        for name, line in [*values.items(), *sizes.items(), *scores.items()]:
            if finite := [value for value in line if math.isfinite(value)]:
                ends = np.quantile(finite, list(QUANTILES.values()))
                table.append([name, f"{len(finite):,}", *(number(end, 4) for end in ends)])
        remark = "The spread of an estimate includes each fit's own noise. A table as CSV lists every fit."
        return Section("How the fits differ", table=table, remark=remark)

    def remarks(self) -> Iterator[Section]:
        fits = self.fits
        short = {
            key: [f"The fit is {model.descent.verdict}. {description.explanation(model.descent, model.notes)}"]
            for key, model in fits.items()
            if not model.descent.succeeded
        }
        cautions = {key: [*short.get(key, []), *model.cautions] for key, model in fits.items()}
        notes = {
            key: [*of_errors(model), *(note for note in model.notes if note not in model.cautions)]
            for key, model in fits.items()
        }
        uneven = []
        if self.common.varied == "formula" and len({model.rows for model in fits.values()}) > 1:
            uneven.append("The fits use different rows, so their estimates and scores differ for that reason too.")
        lists = {
            "Not fitted": self._gathered({key: [reason] for key, reason in self.common.failures.items()}),
            "Beware": uneven + self._gathered(cautions),
            "Notes": self.common.notes + self._gathered(notes),
        }
        return (Section(title, items=items) for title, items in lists.items() if items)

    def _gathered(self, said: Mapping[str, list[str]]) -> list[str]:
        """Each sentence once, after the fits that it is about. Those about the most fits come first."""
        about: dict[str, list[str]] = {}
        for key, sentences in said.items():
            for sentence in sentences:
                about.setdefault(sentence, []).append(key)
        items = []
        for sentence, keys in sorted(about.items(), key=lambda item: -len(item[1])):
            which = listing((self.headings.get(key, key) for key in keys), 4)
            which = f"{self.common.by.name} {which}" if self.common.by else which
            items.append(sentence if keys == list(self.fits) else f"{which}: {sentence}")
        if len(items) > MOST_ITEMS:
            items[MOST_ITEMS:] = [f"And {len(items) - MOST_ITEMS:,} more, which {named('json')} lists."]
        return items
