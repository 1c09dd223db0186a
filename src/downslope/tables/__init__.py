"""From a file or a data frame to a fitted model, and back to predictions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from downslope.tables.fitting import fit
    from downslope.tables.model import Model, load

__all__ = ["Model", "fit", "load"]


def __getattr__(name: str) -> Any:
    """Loads on first use, so that a command which reads no table needs no Polars."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'fitting' if name == 'fit' else 'model'}"), name)
