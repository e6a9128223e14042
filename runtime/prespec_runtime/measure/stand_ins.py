"""The distinct rows of a piece, with their counts, which answer the estimator's questions without reading it again.

They are kept where every variable and the probability take a few values. Otherwise a second pass is made: the allowance
for errors that the audit missed is a sum over the most influential rows, which no moments of the piece determine.
"""

import math
from functools import reduce

import numpy as np

from prespec_compiler.terms import number
from prespec_runtime.arrays import Array, Floats
from prespec_runtime.measure.inputs import Inputs

MOST_ROWS = 2**20
"""Of all the pieces together."""
_MOST_CELLS, _MOST_VALUES = 256, 8
_GLIMPSED = 4096
Columns = dict[str | int, Array]


def stand_ins(inputs: Inputs, chance: Floats) -> Columns | None:
    """Each term by its position, and `chance`, `level` and `count`."""
    call, frame = inputs.call, inputs.selection.frame
    counts_suffice = not (call.logistic or call.cluster or call.drift.kind == "unrestricted")
    if not (frame.base.is_piece and counts_suffice and frame.call.weights == number(1)):
        return None
    if (cell := _cells(inputs, chance)) is None:
        return None

    _, first, counts = np.unique(cell, return_index=True, return_counts=True)
    return {**inputs.values(first), "chance": chance[first], "count": counts.astype(np.float64)}


def _cells(inputs: Inputs, chance: Floats) -> Array | None:
    """A code for each row, or None if there would be too many."""
    cell, cells = np.zeros(len(chance), np.uint8), 1
    subgroups = [rows for level, rows in inputs.members.items() if level is not None]
    splits: list[tuple[Array, int]] = [(factor.codes, len(factor.levels)) for factor in inputs.factors.values()]
    numbers = [inputs.numbers(term) for term in inputs.terms if term not in inputs.factors]
    for values in (*numbers, *[chance] * bool(inputs.call.probability)):
        if len(seen := np.unique(values[:: max(1, len(values) // _GLIMPSED)])) > _MOST_VALUES:
            return None
        matches = [values == value for value in seen]
        if sum(map(np.count_nonzero, matches)) < len(values):
            return None
        splits.append((reduce(np.add, (match * np.uint8(code) for code, match in enumerate(matches))), len(seen)))
    if (1 + len(subgroups)) * math.prod(count for _, count in splits) > _MOST_CELLS:
        return None
    for code, rows in enumerate(subgroups, 1):  # Rows in no subgroup keep the code 0.
        cell[rows], cells = code, code + 1
    for codes, count in splits:
        cell += (codes * np.uint8(cells % _MOST_CELLS)).astype(np.uint8, copy=False)
        cells *= count
    return cell
