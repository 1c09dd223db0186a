"""Where rows live, and how one pass over them runs."""

from downslope.rows.base import Block, Rows, add_up, stack
from downslope.rows.memory import MemoryRows
from downslope.rows.threads import single_threaded_blas

__all__ = ["Block", "MemoryRows", "Rows", "add_up", "single_threaded_blas", "stack"]
