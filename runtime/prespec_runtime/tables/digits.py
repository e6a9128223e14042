"""The digits of a cell that its double does not give back.

A double stands for its shortest decimal, so 0.1 is 0.1. The cell 0.10000000000000001 has the same double, and filters and
exact bounds tell the two apart. Such a cell is known by its double and its significant digits together.
"""

import hashlib
import re
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_runtime.arrays import Indices
from prespec_runtime.tables.texts import joined

SURE_DIGITS = 15
"""A double gives back every decimal of so many digits, unless it is tiny."""
_TINY = 1e-300
_TINY_EXPONENTS = {sign.encode()[:1]: re.compile(sign.encode() + rb"[0-9]{3}") for sign in ("e-", "E-", "−")}
"""By their first byte, which is far quicker to look for."""


class LongCells(NamedTuple):
    """The cells of one column that are not the shortest decimals of their doubles. `rows` ascend."""

    rows: Indices
    digits: pl.Series

    def among(self, rows: Indices) -> "LongCells":
        """For the column that has only these rows."""
        is_long = np.isin(rows, self.rows)
        return LongCells(np.flatnonzero(is_long), self.digits.gather(np.searchsorted(self.rows, rows[is_long])))

    def digest(self) -> str:
        digest = DigitsDigest()
        digest.add(self, first_row=0)
        return digest.hexdigest()


NO_LONG_CELLS = LongCells(np.zeros(0, np.intp), pl.Series(dtype=pl.String))


class DigitsDigest:
    """Of a column's long cells, however the column is cut into pieces. It is empty if there are none."""

    def __init__(self) -> None:
        self._rows, self._digits, self._count = hashlib.sha256(), hashlib.sha256(), 0

    def add(self, cells: LongCells, first_row: int) -> None:
        if len(cells.rows):
            self._rows.update((cells.rows + first_row).astype("<i8").tobytes())
            self._digits.update(joined(cells.digits, ",") + b",")
            self._count += len(cells.rows)

    def hexdigest(self) -> str:
        return hashlib.sha256(self._rows.digest() + self._digits.digest()).hexdigest() if self._count else ""


def long_cells(text: pl.Series, doubles: pl.Series) -> LongCells:
    """`text` has each number as a plain decimal with a point."""
    in_doubt = (text.str.len_bytes() > SURE_DIGITS) | (doubles.abs() < _TINY)
    rows = in_doubt.fill_null(False).arg_true()
    rows = rows.filter(text.gather(rows) != doubles.gather(rows).cast(pl.String))
    text, doubles = text.gather(rows), doubles.gather(rows)

    digits = _significant(text)
    is_long = digits != _significant(doubles.cast(pl.String))
    # The double gives a cell's sign and size, unless the cell is too small for any double.
    digits = digits.zip_with(doubles != 0, text)
    return LongCells(rows.filter(is_long).to_numpy().astype(np.intp), digits.filter(is_long))


def _significant(text: pl.Series) -> pl.Series:
    mantissa = text.str.replace(r"[eE].*", "")
    return mantissa.str.replace(".", "", literal=True).str.strip_chars("+-0")


def may_hold_long_cells(block: bytes, separator: str) -> bool:
    """False if these lines of a delimited file have no run of 16 digits and marks, and no tiny exponent."""
    codes = np.frombuffer(block, np.uint8)
    in_run = codes - np.uint8(ord(".")) <= ord("9") - ord(".")
    if separator != "," or b'"' in block:
        in_run |= codes == ord(",")
    for length in (1, 2, 4, 8):
        in_run = in_run[:-length] & in_run[length:]
    if in_run.any():
        return True
    return any(first in block and pattern.search(block) for first, pattern in _TINY_EXPONENTS.items())
