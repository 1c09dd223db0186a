"""`Models`: what `fit_each` returns. And `load`, which reads one model or many."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import polars as pl

from downslope.declaring import method_takes_fields_of
from downslope.options.table import FilePath, TableArguments, TableLike
from downslope.tables import predicting
from downslope.tables.files.writing import check_output
from downslope.tables.fitted import FittedModel
from downslope.tables.many import describing, storage
from downslope.tables.many.predicting import Answers
from downslope.tables.many.storage import Common, Fits
from downslope.tables.model import Model, behind
from downslope.tables.options import make_reading
from downslope.tables.present.paper import paper_table
from downslope.tables.present.side_by_side import all_estimates
from downslope.tables.present.summary import as_text


@dataclass(frozen=True, eq=False, repr=False)
class Models(Mapping[Any, Model]):
    """A `Model` for each target, formula or group. The keys are texts, and a number finds the key that spells it."""

    _models: dict[str, Model]
    _common: Common
    _asked: dict[str, Any] = field(default_factory=dict)  # the options, which a model file doesn't keep

    def __getitem__(self, key: object) -> Model:
        if isinstance(key, bool | np.bool_):
            key = str(key).lower()
        elif isinstance(key, float) and key.is_integer():
            key = int(key)
        return self._models[str(key)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    @property
    def _fits(self) -> Fits:
        return {key: behind(model) for key, model in self._models.items()}

    @property
    def failures(self) -> dict[str, str]:
        """Why there is no model, for each key that has none."""
        return dict(self._common.failures)

    def to_frame(self) -> pl.DataFrame:
        """Every model's `to_frame`, one below another, with its key in `fit`."""
        return all_estimates({key: model._with_errors for key, model in self._models.items()}, self._common.baselines)

    def to_table(self, format: str = "markdown") -> str:
        """A regression table for a paper, with the models side by side: markdown, latex or csv."""
        fits = self._fits
        headed = dict(zip(describing.headings(fits, self._common), fits.values(), strict=True))
        return paper_table(headed, format, self._common.baselines, describing.table_notes(self._common))

    @method_takes_fields_of(TableArguments)
    def predict(self, table: TableLike, **reading: object) -> Any:
        """For groups, an array: each row by its own group's model. Otherwise a frame, with a column for each key."""
        fits = {key: model._predicting for key, model in self._models.items()}
        answers = Answers(fits, self._common, table, make_reading(**reading), [predicting.best_guess])
        found = pl.concat(answers.frames())
        if answers.messages:
            warnings.warn(" ".join(answers.messages), stacklevel=2)
        if self._common.by is None:
            return found.rename(dict(zip(found.columns, self, strict=True)))
        return predicting.as_array(found["prediction"])

    def save(self, path: FilePath) -> None:
        """Write them all to one model file, which `downslope.load` reads."""
        fits = self._fits
        check_output(path, next(iter(fits.values())).inputs)
        storage.write(fits, self._common, path)

    def as_dict(self) -> dict[str, Any]:
        """What `downslope fit --json` prints."""
        common = self._common
        return {
            "by": common.by.name if common.by else None,
            "models": {key: model.as_dict() for key, model in self._models.items()},
            "failures": self.failures,
            "notes": list(common.notes),
        }

    def summary(self) -> str:
        """What `print` shows."""
        page = describing.Page(self._fits, self._common)
        sections = [*page.formulas(), *page.results(), *page.remarks()]
        return as_text(f"{page.title}, fitted to {page.rows}", sections, [page.verdict])

    def __repr__(self) -> str:
        return self.summary()


def page_of(models: Models) -> tuple[describing.Page, dict[str, Any]]:
    """For the package's own floors above `tables`. With the options that were given."""
    return describing.Page(models._fits, models._common), models._asked


def load(path: FilePath) -> Model:
    """Read a file that `save` or `downslope fit --save` wrote: a `Model`, or `Models` if it holds many.

    Type checkers are told of the usual case. For a file of many, write `cast(ds.Models, ds.load(path))`.
    """
    found = storage.read(path)
    if isinstance(found, FittedModel):
        return Model(found)
    fits, common = found
    return cast(Model, Models({key: Model(model) for key, model in fits.items()}, common))
