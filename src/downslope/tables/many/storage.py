"""Many models in one model file: each as a file of its own would hold it, beside what they have in common."""

from collections.abc import Mapping
from dataclasses import dataclass

from downslope.options.table import FilePath
from downslope.tables.files.records import require
from downslope.tables.fitted import FittedModel
from downslope.tables.reading.columns import Column
from downslope.tables.storage import model_file
from downslope.tables.storage.content import Content, content_of, record_from
from downslope.tables.storage.schema import SavedModel

Fits = Mapping[str, FittedModel]  # by key


@dataclass(frozen=True)
class Common:
    varied: str  # what the keys are values of: target, formula or by
    by: Column | None  # the column of the groups
    baselines: dict[str, str]  # the level that a category's others are measured against, wherever a fit has it
    failures: dict[str, str]
    notes: list[str]  # those that belong to no one fit


def write(fits: Fits, common: Common, path: FilePath) -> None:
    models = {key: content_of(SavedModel.of(model)) for key, model in fits.items()}
    model_file.write_content({"common": content_of(common), "models": models}, path)


def read(path: FilePath) -> FittedModel | tuple[Fits, Common]:
    """Any model file."""
    return model_file.read_content(path, _one_or_many)


def _one_or_many(content: Content) -> FittedModel | tuple[Fits, Common]:
    if "models" not in content:
        return model_file.model_from(content)
    common = record_from(content["common"], Common)
    fits = {key: model_file.model_from(own) for key, own in content["models"].items()}
    require(bool(fits), "it has no `models`")
    require(common.varied in ("target", "formula", "by"), "what is `varied` is unknown")
    require((common.varied == "by") == (common.by is not None), "its `by` doesn't suit what is `varied`")
    if common.by:
        require(common.by.kind == "category" and fits.keys() <= set(common.by.levels), "a key is no level of `by`")
    return fits, common
