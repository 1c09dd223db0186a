"""Terms: what a model's columns of X are made from. A plain feature is the simplest, and a formula names the others."""

from downslope.tables.design.terms.base import Cells, Entries, Quantity, Term
from downslope.tables.design.terms.category import Category, Levels, plain_term
from downslope.tables.design.terms.number import DatePart, Number, Position
from downslope.tables.design.terms.product import Product
from downslope.tables.design.terms.spline import Spline
from downslope.tables.design.terms.transform import Transform

__all__ = [
    "Category",
    "Cells",
    "DatePart",
    "Entries",
    "Levels",
    "Number",
    "Position",
    "Product",
    "Quantity",
    "Spline",
    "Term",
    "Transform",
    "plain_term",
]
