"""From a file or a data frame to a fitted model, and back to predictions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from downslope.tables.fitting import fit
    from downslope.tables.many.fitting import fit_each
    from downslope.tables.many.models import Models, load
    from downslope.tables.model import Model

__all__ = ["Model", "Models", "fit", "fit_each", "load"]
_HOMES = {
    "Model": "model",
    "Models": "many.models",
    "fit": "fitting",
    "fit_each": "many.fitting",
    "load": "many.models",
}


def __getattr__(name: str) -> Any:
    """Loads on first use, so that a command which reads no table needs no Polars."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
