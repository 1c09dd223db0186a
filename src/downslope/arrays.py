"""Names for arrays that every floor uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Matrix = Any  # a NumPy array or a SciPy sparse matrix
EPSILON = float(np.finfo(np.float64).eps)
