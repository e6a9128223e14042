"""Sort rows by their key, and find them by it."""

import os
from collections.abc import Sequence

import numpy as np
import polars as pl

from prespec_runtime.arrays import Array, Indices
from prespec_runtime.tables.texts import codes_among, joined

_FEW = 20_000
_WORD = 8
_FIRST_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(_WORD + 1)], np.uint64)


def strictly_ascending(key: Sequence[pl.Series]) -> bool:
    """The key has no blanks."""
    above = key[-1][1:] > key[-1][:-1]
    for part in reversed(key[:-1]):
        above = (part[1:] > part[:-1]) | ((part[1:] == part[:-1]) & above)
    return above.all()


def key_order(key: Sequence[pl.Series]) -> Indices:
    """Stable. numpy sorts by a number that stands for the start of the key, and polars, which is slower, settles the ties."""
    starts = _leading_bytes(key[0]) if key[0].dtype == pl.String else key[0].to_numpy()
    order = starts.argsort()
    starts = starts.take(order)
    if (same := starts[1:] == starts[:-1]).any():
        tied = np.append(same, False) | np.append(False, same)
        rows = np.sort(order[tied])
        ties = _side_by_side([part.gather(rows) for part in key])
        order[tied] = rows[ties.select(pl.arg_sort_by(ties.columns, maintain_order=True)).to_series().to_numpy()]
    return order


def matching_rows(ours: Sequence[pl.Series], theirs: Sequence[pl.Series]) -> Indices:
    """For each of our rows, the one of theirs with its key, or -1. Their keys are distinct, and have no blanks."""
    if all(len(mine) == len(other) and mine.equals(other) for mine, other in zip(ours, theirs, strict=True)):
        return np.arange(len(ours[0]))
    if len(ours) == 1 and ours[0].dtype == theirs[0].dtype == pl.String and len(theirs[0]) <= _FEW:
        found = codes_among(ours[0], theirs[0])
    else:
        left = _side_by_side(ours)
        found = left.join(
            _side_by_side(theirs).with_row_index("row"), on=left.columns, how="left", maintain_order="left"
        )["row"]
    return found.cast(pl.Int64).fill_null(-1).to_numpy()


def sorted_levels(column: pl.Series) -> tuple[Indices, pl.Series]:
    """A code for each cell, or -1 for a blank, and the sorted values that the codes stand for."""
    levels = column.unique().drop_nulls().sort()
    return matching_rows([column], [levels]), levels


def _side_by_side(key: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(index): part for index, part in enumerate(key)})


def _leading_bytes(text: pl.Series) -> Array:
    """The eight bytes after those that every cell starts with, as a number."""
    shared = len(os.path.commonprefix([str(text.min()).encode(), str(text.max()).encode()]))  # noqa: RUF071
    content, lengths = joined(text) + bytes(_WORD), text.str.len_bytes().to_numpy().astype(np.intp)
    words = np.ndarray(len(content) - _WORD + 1, ">u8", content, strides=(1,))
    lengths -= shared
    found: Array = words[(lengths + shared).cumsum() - lengths] & _FIRST_BYTES.take(lengths, mode="clip")
    return found
