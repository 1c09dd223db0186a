"""Whether a target holds classes, which they are, and the order of a category's levels."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.labels import MOST_CLASSES, check_classes
from downslope.tables.design.encoding import Label
from downslope.tables.design.selection import Selection
from downslope.tables.design.terms.formula import ModelFormula
from downslope.tables.kinds import Kind, usual_kind
from downslope.tables.options import Options
from downslope.tables.reading.cells.words import level_key
from downslope.tables.reading.columns import Column
from downslope.tables.reading.table import Table
from downslope.text import did_you_mean, listing, quoted, sentences


def choose_kind(
    options: Options, formula: ModelFormula | None, table: Table, selection: Selection, name: str | None
) -> tuple[Kind[Any], bool]:
    """The kind of model for the target of this name, and whether that holds classes."""
    if name is None:
        return options.kind, False
    target = table.columns[name]
    classify = _holds_classes(target, options, formula, selection)
    if target.kind == "category" and not classify and "category" in table.profiles[target.name].declared:
        raise InputError(
            f"The target {target.name} is declared a category, and a linear model predicts a number. For classes, use "
            f"{named('model', 'logistic')}. If its labels are quantities, name it in {named('numeric')}."
        )
    if target.kind == "category" and not classify:
        raise InputError(
            f"The target {target.name} holds text, such as {quoted(target.levels[0])}, and a linear model predicts a "
            f"number. For classes, use {named('model', 'logistic')}."
        )
    if options.model:
        return options.kind, classify
    is_binomial = options.trials is not None and options.loss == "binomial"
    return usual_kind(for_classes=classify or is_binomial), classify


def _holds_classes(target: Column, options: Options, formula: ModelFormula | None, selection: Selection) -> bool:
    kind = options.kind
    asks_for_classes = options.has_class_loss or kind.needs_classes
    if options.trials is not None:
        return False
    if formula and formula.transformed:
        if asks_for_classes:
            raise InputError(f"The target {formula.transformed.label} is a number, and this model is for classes.")
        return False
    if options.model and not kind.takes_classes:
        return False
    if asks_for_classes or target.kind == "category":
        return True
    if options.loss is not None:
        return False
    if target.kind == "boolean":
        return True
    return kind.two_numbers_are_classes and len(selection.distinct(target.name, 2)) == 2


def find_classes(table: Table, selection: Selection, name: str, baseline: str | None) -> tuple[Column, list[Label]]:
    target, found = table.columns[name], selection.distinct(name, MOST_CLASSES)
    classes: list[Any] = [
        int(value) if value == round(value) and abs(value) < 2**53 else value for value in found.tolist()
    ]
    if target.kind == "category":
        target = with_levels(target, classes, baseline)
        declared = "category" in table.profiles[target.name].declared
        classes = _as_declared(target.levels) if declared else target.levels
    elif target.kind == "boolean":
        classes = list(map(bool, classes))
    check_classes(classes)
    fractions = any(isinstance(label, float) for label in classes)
    if len(classes) > 10 and (fractions or 2 * len(classes) > selection.count()):
        hint = f" For a quantity or a proportion, use {named('model', 'linear')}." if target.kind == "number" else ""
        raise InputError(
            f"The target {target.name} has {len(classes):,} different values in {selection.count():,} rows, "
            f"such as {quoted(classes[0])}: too many to be classes.{hint}"
        )
    return target, classes


def with_positive_last(target: Column, classes: list[Label], positive: object) -> tuple[Column, list[Label]]:
    if len(classes) > 2:
        raise InputError(
            f"{named('positive')} names one of two classes, and {target.name} has {len(classes):,}. Each gets "
            "coefficients of its own, and the confusion table shows how well each is found."
        )
    matches = [label for label in classes if label == positive or str(label) == str(positive)]
    matches = matches or [label for label in classes if _is_spelled(label, str(positive), target)]
    if len(matches) != 1:
        spelled = listing(map(str, classes))
        raise InputError(
            f"{named('positive')} must be one of the classes of {target.name}, {spelled}, not {quoted(positive)}."
        )
    if matches[0] == classes[-1]:
        return target, classes
    return replace(target, levels=target.levels[::-1]), classes[::-1]


def _is_spelled(label: Label, text: str, target: Column) -> bool:
    """As a user might type it: in any letter case, 1.0 for 1, or yes for true."""
    if isinstance(label, bool):
        return text.strip().lower() in (("true", "yes", "1") if label else ("false", "no", "0"))
    if target.kind == "number":
        with suppress(ValueError):
            return float(text) == label
    return text.strip().casefold() == str(label).casefold()


def with_levels(column: Column, present: list[int], typed: str | None) -> Column:
    """Only those that are present, with the baseline that the user has `typed` first."""
    levels = [column.levels[position] for position in present]
    if typed is not None:
        *keys, key = map(level_key, [*levels, typed])
        if typed not in levels and keys.count(key) != 1:
            question = did_you_mean(typed, levels, level_key, quoted)
            raise InputError(
                sentences(f"{column.name} has no level {quoted(typed)}.", question, f"It has {listing(levels)}.")
            )
        levels.insert(0, levels.pop(levels.index(typed) if typed in levels else keys.index(key)))
    return replace(column, levels=levels)


def _as_declared(levels: list[str]) -> list[Label]:
    """A declared category of whole numbers or booleans has them as its classes."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", level) for level in levels):
        return list(map(int, levels))
    if set(levels) == {"true", "false"}:
        return [level == "true" for level in levels]
    return list(levels)
