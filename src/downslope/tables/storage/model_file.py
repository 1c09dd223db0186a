"""A model as versioned JSON. Reading one builds arrays and text only: nothing in it runs as code."""

import hashlib
import json
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from downslope.dialect import named
from downslope.errors import InputError
from downslope.options.table import FilePath
from downslope.tables.files.limits import MAX_MODEL_FILE
from downslope.tables.files.records import require
from downslope.tables.files.writing import writing
from downslope.tables.fitted import FittedModel
from downslope.tables.kinds import MODEL_KINDS
from downslope.tables.storage.content import Content, content_of, record_from
from downslope.tables.storage.migration import VERSION, migrate
from downslope.tables.storage.schema import SavedModel

T = TypeVar("T")
FORMAT = "downslope model"
PIECE = 1_000_000  # bytes: one large read would reserve all that it asks for


def write(model: FittedModel, path: FilePath) -> None:
    write_content(content_of(SavedModel.of(model)), path)


def read(path: FilePath) -> FittedModel:
    def one_model(content: Content) -> FittedModel | None:
        return None if "models" in content else model_from(content)

    if (model := read_content(path, one_model)) is None:
        raise InputError(
            f"{path} holds many models, and this needs one. In Python, downslope.load gives each by its key, to use or "
            "to save alone."
        )
    return model


def write_content(own: Content, path: FilePath) -> None:
    content = {"format": FORMAT, "version": VERSION, **own}
    content["checksum"] = _checksum(content)
    with writing(path) as stream:
        stream.write(json.dumps(content, indent=1).encode() + b"\n")


def read_content(path: FilePath, build: Callable[[Content], T]) -> T:
    """`build` is given the content as the current version would hold it."""
    content = _parsed(path)
    _check_format(content, path)
    try:
        require(content["version"] in range(1, VERSION + 1), "its `version` is unknown")
        checksum = content.pop("checksum", None)
        is_intact = checksum is None or checksum == _checksum(content)
        migrate(content)
        built = build(content)  # first, since it can say what is wrong
        require(is_intact, "its contents have changed since it was saved")
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"`{error.args[0]}` is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"The model file {path} is damaged: {reason}. Fit and save the model again.") from None
    return built


def model_from(content: Content) -> FittedModel:
    """From the current version's keys of one model."""
    require(content["model"] in MODEL_KINDS, "its kind of `model` is unknown")
    parameters: Any = MODEL_KINDS[content["model"]].Saved
    return record_from(content, SavedModel[parameters]).fitted_model()


def _checksum(content: Content) -> str:
    """Of the values, so that a file which is only laid out differently still loads."""
    values = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _parsed(path: FilePath) -> Content:
    """Empty if the file holds no JSON object."""
    try:
        with open(Path(path).expanduser(), "rb") as stream:
            if b"{" not in stream.peek(64)[:64]:  # a large table given by mistake isn't read
                return {}
            pieces = iter(lambda: stream.read(PIECE), b"")
            data = b"".join(islice(pieces, MAX_MODEL_FILE // PIECE + 1))
    except OSError as error:
        raise InputError(f"The model {path} can't be read: {error.strerror}.") from None
    if len(data) > MAX_MODEL_FILE:
        raise InputError(f"{path} is larger than the limit for a model file, {MAX_MODEL_FILE:,} bytes.")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        raise InputError(f"{path} is damaged, or is not a downslope model file: it is not complete JSON.") from None
    return content if isinstance(content, dict) else {}


def _check_format(content: Content, path: FilePath) -> None:
    if content.get("format") != FORMAT:
        raise InputError(
            f"{path} is not a downslope model file: it lacks their `format`. `downslope fit {named('save')}` writes "
            "one."
        )
    version = content.get("version")
    if isinstance(version, int | float) and version > VERSION:
        raise InputError(
            f"{path} was saved by a newer downslope: its format is version {version}, and this one reads version "
            f"{VERSION}. Upgrade downslope."
        )
