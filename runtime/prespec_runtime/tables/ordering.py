"""The order of a table's rows by their key."""

import os
from collections.abc import Sequence

import numpy as np
import polars as pl

from prespec_runtime.arrays import Array, Indices
from prespec_runtime.tables.texts import joined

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
        ties = pl.DataFrame({str(index): part.gather(rows) for index, part in enumerate(key)})
        order[tied] = rows[ties.select(pl.arg_sort_by(ties.columns, maintain_order=True)).to_series().to_numpy()]
    return order


def _leading_bytes(text: pl.Series) -> Array:
    """The eight bytes after those that every cell starts with, as a number."""
    shared = len(os.path.commonprefix([str(text.min()).encode(), str(text.max()).encode()]))  # noqa: RUF071
    content, lengths = joined(text) + bytes(_WORD), text.str.len_bytes().to_numpy().astype(np.intp)
    words = np.ndarray(len(content) - _WORD + 1, ">u8", content, strides=(1,))
    lengths -= shared
    found: Array = words[(lengths + shared).cumsum() - lengths] & _FIRST_BYTES.take(lengths, mode="clip")
    return found
