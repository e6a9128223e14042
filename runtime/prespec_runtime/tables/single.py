"""Floats in single precision, as the doubles of their shortest decimals: 0.1 is 0.1."""

import numpy as np
import polars as pl

from prespec_runtime.arrays import Array, Floats

_AT_ONCE = 2**14
_EXPONENTS = np.arange(256) - 127
_SCALES = np.where(
    (_EXPONENTS >= -16) & (_EXPONENTS < 20), 10.0 ** np.ceil((23 - _EXPONENTS) * np.log10(2)).clip(0, 22), np.nan
)
"""By a float's exponent: the least power of ten whose inverse is finer than the floats there. Each float with one was tried."""


def widened(column: pl.Series) -> pl.Series:
    """NaN becomes null. Spelling each value out is the rule, and arithmetic a shortcut for the usual sizes."""
    singles = column.to_numpy()
    doubles = np.empty(len(singles))
    with np.errstate(all="ignore"):
        for at in range(0, len(singles), _AT_ONCE):
            doubles[at : at + _AT_ONCE] = _shortest(singles[at : at + _AT_ONCE])
    if len(rest := np.flatnonzero(np.isnan(doubles) & ~np.isnan(singles))):
        doubles[rest] = pl.Series(singles[rest]).cast(pl.String).cast(pl.Float64).to_numpy()
    return pl.Series(doubles, nan_to_null=True)


def _shortest(singles: Array) -> Floats:
    """NaN where the shortcut does not hold.

    At most one decimal with a digit less than `_SCALES` gives can round to the float. If one does, it is the shortest, but for
    its final zeros. If not, the nearest with that digit is.
    """
    exact, scale = singles.astype(np.float64), _SCALES.take((singles.view(np.uint32) >> 23).astype(np.uint8))
    coarser = scale / 10
    short = np.rint(exact * coarser) / coarser
    found = np.where(short.astype(np.float32) == singles, short, np.rint(exact * scale) / scale)
    return np.where(singles == 0, exact, found)
