"""`fit(X, y, columns=...)`: what a user's loss reads besides y and p."""

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.estimators import checks
from downslope.estimators.inputs import Unchecked


def loss_columns(given: Unchecked, names: tuple[str, ...]) -> dict[str, Unchecked]:
    """`given` is a dict or a data frame, and may hold others too."""
    if given is not None and not names:
        raise InputError("columns is for a loss that reads them, such as 'margin*abs(y - p)', and this one reads none.")
    held = getattr(given, "columns", given.keys() if hasattr(given, "keys") else ())
    if absent := [name for name in names if name not in list(held)]:
        raise InputError(
            f"The loss reads {', '.join(absent)}, besides y and p. Give a value for each row, as in "
            f"fit(X, y, columns={{{absent[0]!r}: values}})."
        )
    return {name: given[name] for name in names}


def side_by_side(columns: dict[str, Unchecked], n_rows: int) -> Array | None:
    checked = []
    for name, values in columns.items():
        values = np.asarray(checks.on_host(name, values))
        checks.check_length(name, values.shape, n_rows)
        checked.append(checks.finite_numbers(name, values))
    return np.column_stack(checked) if checked else None
