"""downslope compile"""

import warnings

from downslope.cli.output import show, tell
from downslope.errors import ConvergenceWarning, InputError


def compile() -> None:
    """Fill the cache of compiled kernels, as for a container's image. It takes a few minutes."""
    from downslope.cli.rehearsals import REHEARSALS
    from downslope.jit.cache import writable_folder
    from downslope.jit.compiled import can_compile
    from downslope.jit.twins import compiling_at_once

    if not can_compile():
        raise InputError("NUMBA_DISABLE_JIT is set, so nothing can be compiled.")
    folder = writable_folder()
    if folder is None:
        raise InputError("The kernel cache can't be written. Set NUMBA_CACHE_DIR to a folder that can.")
    with compiling_at_once(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for name, rehearse in REHEARSALS.items():
            tell(f"Kernels for {name}")
            rehearse()
    show(f"The kernels are in {folder}.")
