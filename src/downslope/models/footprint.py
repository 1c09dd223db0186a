"""How much memory a fit needs beside its data, and whether this process has that much."""

import sys
from pathlib import Path
from typing import NamedTuple

from downslope.errors import InputError

#: The values held at the peak for each parameter: steps, gradients, bounds, their history. Measured, and rounded up.
COPIES = {"linear": 80, "network": 20, "clusters": 30, "function": 240}
MATRIX_COPIES = 8  # of a Hessian, while it is summed and factored
ROW_COPIES = 40  # for each row and output, in the interior point method and while an additive model learns its terms
JACOBIAN_COPIES = 10  # of a piece of a curve's Jacobian, with the formula's intermediate values

ALWAYS_THERE = 100e6  # bytes; a smaller fit doesn't ask the system
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Footprint(NamedTuple):
    model: str = "linear"
    parameters: float = 0
    matrix_values: float = 0
    row_outputs: float = 0
    jacobian_values: float = 0

    @property
    def n_bytes(self) -> float:
        vectors = COPIES[self.model] * self.parameters + ROW_COPIES * self.row_outputs
        return 8.0 * (vectors + MATRIX_COPIES * self.matrix_values + JACOBIAN_COPIES * self.jacobian_values)

    @property
    def fits(self) -> bool:
        """A route that doesn't fit gives way to one that needs less."""
        return self.n_bytes <= ALWAYS_THERE or self.n_bytes <= room()

    def require(self, cure: str) -> None:
        """For the least that any route needs."""
        if self.fits:
            return
        work = f"This model has {self.parameters:,.0f} parameters. Fitting them" if self.parameters else "This fit"
        raise InputError(
            f"{work} needs about {self.n_bytes / 1e9:,.1f} GB of memory, and there is room for "
            f"{room() / 1e9:,.1f} GB. {cure}"
        )


def room() -> float:
    """In bytes, under the machine's, the container's and the process's limit.

    What other programs hold doesn't count, so that the route of a fit doesn't depend on them.
    """
    import psutil

    process = psutil.Process()
    held, total = process.memory_info(), psutil.virtual_memory().total
    if sys.platform != "linux":
        return total - held.rss
    own = held.rss - held.shared  # the system can drop the pages of a mapped file
    rooms = [total - own]
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdecimal():
        rooms.append(int(limit) - own)
    if (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        rooms.append(addresses - held.vms)
    return max(min(rooms), 0)
