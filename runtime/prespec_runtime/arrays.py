"""Names for the arrays that the runtime passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Array = NDArray[Any]
"""Floats, exact numbers or text, as the context says."""


def sums_by(codes: Indices, values: Floats, groups: int = 0) -> Floats:
    """The sum of the values that have each code."""
    return np.asarray(np.bincount(codes, values, groups), dtype=np.float64)
