"""From records to the plain values of JSON, and back. msgspec builds only the types that the records declare."""

import math
from dataclasses import fields, is_dataclass
from typing import Any, get_origin

import numpy as np

from downslope.tables.design.terms import Category, DatePart, Levels, Number, Position, Product, Spline, Term, Transform
from downslope.tables.files.records import Record, require, saved_names

Content = dict[str, Any]

#: By the `kind` that a term has in a file.
TERM_KINDS: dict[str, type[Term]] = {
    "number": Number,
    "date_part": DatePart,
    "transform": Transform,
    "category": Category,
    "levels": Levels,
    "position": Position,
    "spline": Spline,
    "product": Product,
}
_TERM_NAMES = {kind: name for name, kind in TERM_KINDS.items()}


def content_of(value: object) -> Any:
    """JSON has no numbers that aren't finite, so they become the texts nan, inf and -inf."""
    if isinstance(value, np.ndarray | np.generic):
        plain = value.tolist()
        return plain if value.dtype.kind == "f" and np.isfinite(value).all() else content_of(plain)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, list | tuple):
        return [content_of(item) for item in value]
    if isinstance(value, dict):
        return {key: content_of(item) for key, item in value.items()}
    if is_dataclass(value):
        return _tag_of(value) | {name: content_of(getattr(value, name)) for name in saved_names(type(value))}
    return value


def _tag_of(record: object) -> Content:
    return {"kind": _TERM_NAMES[type(record)]} if isinstance(record, Term) else {}


def record_from(content: object, record: type[Record]) -> Record:
    """A ValueError names the key that is missing, or whose value has the wrong type."""
    found = _converted(content, record)
    _check_keys(found, content, "$")
    return found


def _converted(content: object, record: type[Record]) -> Record:
    import msgspec

    return msgspec.convert(content, record, strict=False, dec_hook=_array_or_term)  # strict would refuse "nan"


def _array_or_term(declared: type, content: Any) -> object:
    if get_origin(declared) is np.ndarray:
        return np.array(content, dtype=float)
    require(issubclass(declared, Term) and isinstance(content, dict), "Expected a term")
    require(content.get("kind") in TERM_KINDS, "Expected a term with a known `kind`")
    return _converted(content, TERM_KINDS[content["kind"]])


def _check_keys(value: object, content: Any, path: str) -> None:
    """msgspec gives a missing key its field's default, and would read an `UNSAVED` field. Neither may happen."""
    if isinstance(value, list | tuple):
        for place, item in enumerate(value):
            if is_dataclass(item):
                _check_keys(item, content[place], f"{path}[{place}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            _check_keys(item, content[key], f"{path}.{key}")
    elif is_dataclass(value):
        saved = saved_names(type(value))
        for name in [*_tag_of(value), *saved]:
            require(name in content, f"Object missing required field `{name}` - at `{path}`")
        for name in (field.name for field in fields(value) if field.name in content):
            require(name in saved, f"Object contains unknown field `{name}` - at `{path}`")
            _check_keys(getattr(value, name), content[name], f"{path}.{name}")
