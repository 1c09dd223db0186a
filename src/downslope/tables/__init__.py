"""From a file or a data frame to a fitted model, and back to predictions."""

from downslope.tables.fitting import fit
from downslope.tables.model import Model, load

__all__ = ["Model", "fit", "load"]
