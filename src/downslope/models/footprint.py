"""How much memory a fit needs beside its data, and whether this process has that much."""

import sys
from pathlib import Path
from typing import NamedTuple

from downslope.errors import InputError

#: The values held at the peak for each parameter: steps, gradients, bounds, their history. Measured, and rounded up.
COPIES = {"linear": 80, "network": 20, "clusters": 30}
MATRIX_COPIES = 8  # of a Hessian, while it is summed and factored
INTERIOR_COPIES = 40  # for each row and output, in the interior point method

ALWAYS_THERE = 100e6  # bytes; a smaller fit doesn't ask the system
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Footprint(NamedTuple):
    model: str = "linear"
    parameters: float = 0
    matrix_values: float = 0
    interior_rows: float = 0

    @property
    def n_bytes(self) -> float:
        vectors = COPIES[self.model] * self.parameters + INTERIOR_COPIES * self.interior_rows
        return 8.0 * (vectors + MATRIX_COPIES * self.matrix_values)

    @property
    def fits(self) -> bool:
        """A route that doesn't fit gives way to one that needs less."""
        return self.n_bytes <= ALWAYS_THERE or self.n_bytes <= room()

    def require(self, cure: str) -> None:
        """For the least that any route needs."""
        if not self.fits:
            raise InputError(
                f"This model has {self.parameters:,.0f} parameters. Fitting them needs about {self.n_bytes / 1e9:,.1f} "
                f"GB of memory, and there is room for {room() / 1e9:,.1f} GB. {cure}"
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
