"""`--monotone`: from what was typed to a direction for some columns of X."""

from collections.abc import Mapping
from contextlib import suppress

from downslope.costs import Loss
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.additive.model import AdditiveModel
from downslope.options.pairs import read_pairs
from downslope.tables.design.encoding import Design
from downslope.tables.reading.columns import Column
from downslope.tables.reading.names import name_key
from downslope.text import listing, quoted

WAYS = {"up": 1, "down": -1}


def read_monotone(given: object) -> list[tuple[str, int]]:
    """From a mapping, or from `age=up,price=down`."""
    if given is None:
        return []
    with suppress(ValueError):
        if isinstance(given, str):
            return read_pairs(given, _way)
        if isinstance(given, Mapping):
            return [(str(name).strip(), _way(way)) for name, way in given.items()]
    raise InputError(
        f"{named('monotone')} says up or down for each column, as in age=up,price=down, not {quoted(given)}."
    )


def _way(word: object) -> int:
    if (way := WAYS.get(str(word).strip().lower())) is None:
        raise ValueError(word)
    return way


def directions_of(given: object, design: Design, loss: Loss) -> dict[int, int]:
    """Of the raw prediction."""
    typed, target = read_monotone(given), design.transformed
    if typed and loss.outputs > 1:
        raise InputError(
            f"{named('monotone')} needs one prediction that can rise or fall, and there are {loss.outputs} classes "
            f"in no order. If they have one, give {named('loss', 'ordinal')}."
        )
    if typed and target and target.rises and target.falls:
        raise InputError(f"{target.label} both rises and falls with {target.inputs[0]}, so no fit of it is monotone.")
    directions: dict[int, int] = {}
    for name, way in typed:
        column = _feature(name, design)
        own = -way if target and target.falls else way
        if directions.setdefault(design.names.index(column.name), own) != own:
            raise InputError(f"{named('monotone')} has {column.name} go both up and down.")
    return directions


def _feature(typed: str, design: Design) -> Column:
    found = [column for column in design.features if column.name == typed]
    found = found or [column for column in design.features if name_key(column.name) == name_key(typed)]
    if len(found) != 1:
        known = listing([column.name for column in design.features], most=12)
        raise InputError(f"{named('monotone')} names {quoted(typed)}, but the model's columns are {known}.")
    column = found[0]
    if column.kind == "category":
        raise InputError(
            f"{named('monotone')} needs numbers or dates, and {column.name} is a category, whose levels have no order. "
            f"If its cells are numbers, name it in {named('numeric')}."
        )
    if design.exposure and column.name == design.exposure.name:
        raise InputError(f"{column.name} is the exposure, which multiplies the prediction, so it takes no direction.")
    return column


def cycles_of(directions: Mapping[int, int], design: Design) -> list[int]:
    """The places of the months, weekdays and hours of monotone dates. They go up and down, so they get no term."""
    columns = {design.terms[place].inputs for place in directions}
    return [place for place, term in enumerate(design.terms) if term.inputs in columns and place not in directions]


def notes_on(directions: Mapping[int, int], design: Design, model: AdditiveModel) -> list[str]:
    subject = "The prediction"
    if design.classes and len(design.classes) == 2:
        subject = f"The {'probability of' if model.loss.gives_probabilities else 'score for'} {design.classes[1]}"
    flipped = bool(design.transformed and design.transformed.falls)
    notes = []
    for way, verb in ((1, "falls"), (-1, "rises")):
        if names := [design.names[place] for place, own in directions.items() if (own == way) != flipped]:
            notes.append(f"{subject} never {verb} with more of {listing(names)}.")
    if flat := [design.names[place] for place in directions if not model.moves_with(place)]:
        notes.append(f"The rows show no effect of {listing(flat)} in the direction given, so the model is flat there.")
    return notes
