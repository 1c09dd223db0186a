"""An option is one field of a dataclass, with its type and its help.

From that come the keyword and its docstring, the command line's flag, the explorer's box and "To repeat this".
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar, Union, get_args, get_origin

from downslope.caching import cached_property
from downslope.dialect import as_flag, named
from downslope.errors import InputError
from downslope.text import quoted

P = ParamSpec("P")
R = TypeVar("R")


class Heading(StrEnum):
    """In the order of the help."""

    TARGET = "What to predict, and from which columns"
    OUTPUT = "What to keep"
    TESTING = "Testing the model, and how sure it is"
    MODEL = "The kind of model"
    LOSS = "What a mistake costs"
    PENALTY = "Holding the coefficients back"
    COLUMNS = "What the columns mean"
    READING = "Reading an awkward or a very large file"
    DESCENT = "The tutorials' settings (none is needed)"
    PYTHON = "Only in Python"


class Box(NamedTuple):
    """How the explorer asks for an option."""

    label: str
    example: str


@dataclass(frozen=True)
class Option:
    name: str
    annotation: object
    default: object
    heading: Heading
    help: str
    metavar: str | None  # what stands for the value in the command line's help
    box: Box | None

    @property
    def flag(self) -> str:
        return as_flag(self.name)

    @cached_property
    def _alternatives(self) -> list[object]:
        is_union = get_origin(self.annotation) in (Union, UnionType)
        alternatives = get_args(self.annotation) if is_union else [self.annotation]
        return [each for each in alternatives if each is not NoneType]

    def _accepts(self, kind: object) -> bool:
        return any(kind in (each, get_origin(each)) for each in self._alternatives)

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The fixed words that it takes, such as `auto`."""
        return tuple(word for each in self._alternatives if get_origin(each) is Literal for word in get_args(each))

    @cached_property
    def is_choice(self) -> bool:
        return all(get_origin(each) is Literal for each in self._alternatives)

    @property
    def is_switch(self) -> bool:
        return self._accepts(bool) and not self._accepts(str)  # in some versions NumPy's ArrayLike lists both

    @property
    def is_repeatable(self) -> bool:
        return self._accepts(Sequence) or self._accepts(Mapping)

    @property
    def takes_list_of_texts(self) -> bool:
        """If not, the texts of a repeated flag are joined by commas."""
        return any(get_origin(each) is Sequence and _includes_text(get_args(each)[0]) for each in self._alternatives)

    def from_text(self, text: str) -> str | float:
        """The value that was typed, on the command line or in a box."""
        if text in self.words or self.is_choice or self._accepts(str):
            return text
        is_whole = not self._accepts(float)
        try:
            return int(text) if is_whole else float(text)
        except ValueError:
            allowed = " or ".join([*self.words, "a whole number" if is_whole else "a number"])
            raise InputError(f"{named(self.name)} takes {allowed}, not {quoted(text)}.") from None


def _includes_text(annotation: object) -> bool:
    return annotation is str or str in get_args(annotation)


def option(
    heading: Heading, help: str, metavar: str | None = None, *, default: Any = None, box: Box | None = None
) -> Any:
    """Declares a dataclass's field as an option."""
    return field(default=default, metadata={"heading": heading, "help": help, "metavar": metavar, "box": box})


def options_of(record: type) -> dict[str, Option]:
    return _options_of(record)


@cache
def _options_of(record: type) -> dict[str, Option]:
    return {
        each.name: Option(each.name, each.type, each.default, **each.metadata)
        for each in fields(record)
        if each.metadata
    }


def by_heading(options: Mapping[str, Option]) -> dict[Heading, list[Option]]:
    groups = {heading: [each for each in options.values() if each.heading is heading] for heading in Heading}
    return {heading: group for heading, group in groups.items() if group}


def take(record: type, given: dict[str, Any]) -> dict[str, Any]:
    """Removes the record's options from `given`, and returns them. None stands for the default."""
    declared = options_of(record)
    taken = {name: given.pop(name) for name in list(given) if name in declared}
    return {name: value for name, value in taken.items() if value is not None}


@cache
def _choices_of(record: type) -> list[Option]:
    return [declared for declared in options_of(record).values() if declared.is_choice]


def check_choices(record: object) -> None:
    kind: type = type(record)
    for declared in _choices_of(kind):
        name = declared.name
        value = getattr(record, name)
        if value is not None and value not in declared.words:
            allowed = " or ".join(word if word.isalpha() else repr(word) for word in declared.words)
            raise InputError(f"{named(name)} must be {allowed}, not {value!r}.")


def takes_fields_of(record: Callable[P, object]) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """Gives a function of `**options` the record's signature, for type checkers and `help`, and lists their help."""

    def decorate(function: Callable[..., R]) -> Callable[P, R]:
        assert isinstance(record, type)
        returned = function.__annotations__["return"]
        vars(function)["__signature__"] = inspect.signature(record).replace(return_annotation=returned)
        function.__doc__ = "\n\n".join([inspect.cleandoc(function.__doc__ or ""), *_help_sections(record)])
        return function

    return decorate


def method_takes_fields_of(
    record: Callable[P, object],
) -> Callable[[Callable[..., R]], Callable[Concatenate[Any, P], R]]:
    """The same for a method, whose signature starts with `self`."""

    def decorate(method: Callable[..., R]) -> Callable[Concatenate[Any, P], R]:
        signature = inspect.signature(takes_fields_of(record)(method))
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        vars(method)["__signature__"] = signature.replace(parameters=[own, *signature.parameters.values()])
        return method

    return decorate


def _help_sections(record: type) -> list[str]:
    sections = []
    for heading, options in by_heading(options_of(record)).items():
        lines = [textwrap.indent(f"{each.name}: {each.help}", "    ") for each in options]
        sections.append("\n".join([f"{heading}:", *lines]))
    return sections
