"""Which rows a table had, in at most 8 kB.

Each key has a mark of 64 bits. A small table's marks are listed. A large table's are folded into an invertible Bloom
lookup table (Goodrich and Mitzenmacher 2011), from which a few hundred added and removed marks can be found again.
The marks only find rows: a SHA-256 digest then says whether they are the locked ones.
"""

import numpy as np
import polars as pl

from prespec.lock.chain import FOLDED_BYTES, Keys
from prespec_runtime.arrays import Array
from prespec_runtime.lots import scrambled
from prespec_runtime.tables.table import Table, canonical
from prespec_runtime.tables.texts import joined

MOST_LISTED = 1000
_PARTS = 4
_CELL = np.dtype([("marks", "<u8"), ("checks", "<u4")])
_CELLS_IN_A_PART = FOLDED_BYTES // _CELL.itemsize // _PARTS
_BYTES_AT_ONCE = 2**18


def words(values: pl.Series) -> Array:
    """64 bits for each cell, which are the same in every release."""
    if values.dtype != pl.String:
        return np.frombuffer(canonical(values), "<u8")

    text = values.fill_null("") + "."
    step = max(1, _BYTES_AT_ONCE * len(text) // max(1, int(text.str.len_bytes().sum())))
    parts = [_text_words(text.slice(start, step)) for start in range(0, len(text), step)]
    return np.concatenate([np.zeros(0, np.uint64), *parts])


def _text_words(text: pl.Series) -> Array:
    """The sum, over each cell's bytes, of the byte scrambled with its place. No cell is empty."""
    lengths = text.str.len_bytes().to_numpy().astype(np.intp)
    starts = lengths.cumsum() - lengths
    codes = np.frombuffer(joined(text), np.uint8)
    places = np.arange(len(codes)) - starts.repeat(lengths)
    return np.add.reduceat(scrambled((places * 256 + codes).astype(np.uint64)), starts)


def key_marks(table: Table) -> Array:
    marks = np.ones(table.height, np.uint64)
    for name in table.call.key:
        marks = scrambled(scrambled(marks) + words(table.values[name]))
    return marks


def recorded(columns: tuple[str, ...], marks: Array) -> Keys:
    if len(marks) <= MOST_LISTED:
        return Keys(columns, listed=np.sort(marks).astype("<u8").tobytes())

    cells = np.zeros(_PARTS * _CELLS_IN_A_PART, _CELL)
    _toggle(cells, marks)
    return Keys(columns, folded=cells.tobytes())


def differing(then: Keys, marks: Array) -> Array | None:
    """The marks that only one of the two tables has, or None if they are too many to find."""
    if not then.folded:
        return np.setxor1d(np.frombuffer(then.listed, "<u8", len(then.listed) // 8), marks)
    if len(then.folded) != FOLDED_BYTES:
        return None

    cells = np.frombuffer(then.folded, _CELL).copy()
    _toggle(cells, marks)
    found = np.zeros(0, np.uint64)
    while len(found) <= len(cells):
        holds_one = (cells["marks"] != 0) & (_checks(cells["marks"]) == cells["checks"])
        if not len(alone := np.unique(cells["marks"][holds_one])):
            break
        _toggle(cells, alone)
        found = np.append(found, alone)
    return None if cells["marks"].any() else found


def _toggle(cells: Array, marks: Array) -> None:
    """Put these marks in, or take them out if they are in."""
    checks = _checks(marks)
    for part in range(_PARTS):
        sixteen_bits = (marks >> np.uint64(16 * part)).astype(np.uint16)
        at = (sixteen_bits % _CELLS_IN_A_PART).astype(np.intp) + part * _CELLS_IN_A_PART
        np.bitwise_xor.at(cells["marks"], at, marks)
        np.bitwise_xor.at(cells["checks"], at, checks)


def _checks(marks: Array) -> Array:
    return scrambled(marks).astype(np.uint32)
