"""A few rows that answer the estimator's questions as a whole piece would, so that its file is read only once.

Without clusters or a logistic link, each question is a sum of a polynomial of degree 4 over the rows that share a subgroup,
their categories, a model label and a probability. So those rows can be replaced by fixed points with signed counts,
chosen to give the same moments up to the fourth. Where that would not pay, there are none, and a second pass is made.
"""

import math
from functools import cache, reduce

import numpy as np

from prespec_compiler.terms import LABEL, number
from prespec_runtime.arrays import Array, Floats, Indices
from prespec_runtime.distributions import generator
from prespec_runtime.measure.inputs import Inputs

MOST_ROWS = 2**20
"""Of all the pieces together."""
_MOST_NUMBERS, _MOST_CELLS, _MOST_VALUES = 7, 256, 8
_GLIMPSED = _AT_ONCE = 4096
Columns = dict[str | int, Array]


def stand_ins(inputs: Inputs, chance: Floats) -> Columns | None:
    """Each term by its position, and `chance`, `level` and `count`."""
    call, frame = inputs.call, inputs.selection.frame
    free = [at for at, term in enumerate(inputs.terms) if term != LABEL and term not in inputs.factors]
    polynomial = not (call.logistic or call.cluster or call.drift.kind == "unrestricted")
    if not (frame.base.is_piece and polynomial and frame.call.weights == number(1) and len(free) <= _MOST_NUMBERS):
        return None
    if (cell := _cells(inputs, chance)) is None:
        return None
    numbers, sizes = [inputs.numbers(inputs.terms[at]) for at in free], np.bincount(cell)
    cells = [rows for rows in np.split(np.argsort(cell, kind="stable"), sizes.cumsum()) if len(rows)]
    points, counts = zip(*(_condensed(numbers, rows) for rows in cells), strict=True)
    like = np.repeat([rows[0] for rows in cells], [len(own) for own in counts])
    fixed = {**inputs.values(like), "chance": chance[like], "count": np.concatenate(counts)}
    return fixed | dict(zip(free, np.hstack(points), strict=True))


def _cells(inputs: Inputs, chance: Floats) -> Array | None:
    """A code for each row, or None if there would be too many."""
    cell, cells = np.zeros(len(chance), np.uint8), 1
    subgroups = [rows for level, rows in inputs.members.items() if level is not None]
    splits: list[tuple[Array, int]] = [(factor.codes, len(factor.levels)) for factor in inputs.factors.values()]
    for values in (inputs.numbers(LABEL), *[chance] * bool(inputs.call.probability)):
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


def _condensed(numbers: list[Floats], rows: Indices) -> tuple[Floats, Floats]:
    """Points, one a column, and their counts. The moments are taken in whitened coordinates, where they are accurate."""
    nodes, counts_of = _rule(len(numbers))
    matrix = np.empty((len(numbers), len(rows)))
    for row, values in zip(matrix, numbers, strict=True):
        values.take(rows, out=row, mode="clip")
    if len(rows) <= nodes.shape[1]:
        return matrix, np.ones(len(rows))
    # A constant stays exactly as it is.
    first = matrix[:, :1].copy()
    matrix -= first
    matrix -= (mean := matrix.mean(axis=1, keepdims=True))
    covariance = matrix @ matrix.T / len(rows)
    sd = np.sqrt(covariance.diagonal())
    inverse = (sd > 0) / np.where(sd > 0, sd, 1)
    values, vectors = np.linalg.eigh(covariance * inverse * inverse[:, None])
    spread = np.sqrt(np.maximum(values, 1e-14))
    whiten = vectors.T * inverse / spread[:, None]
    chunks = (_products(whiten @ matrix[:, at : at + _AT_ONCE]) for at in range(0, len(rows), _AT_ONCE))
    moments = reduce(np.add, (products @ products.T for products in chunks))
    return first + mean + sd[:, None] * (vectors * spread) @ nodes, counts_of @ _upper(moments)


@cache
def _rule(dimensions: int) -> tuple[Floats, Array]:
    """Points at which no polynomial of degree 4 vanishes, and the matrix that turns moments into their counts."""
    needed = math.comb(dimensions + 4, 4)
    nodes = generator(0, dimensions).standard_normal((dimensions, needed + needed // 2))
    products = _products(nodes)
    return nodes, np.linalg.pinv(_upper(products[:, None] * products), rcond=1e-10)


def _products(points: Floats) -> Floats:
    """1, each coordinate, and the product of each two."""
    size = len(points)
    products, at = np.empty(((size + 1) * (size + 2) // 2, points.shape[1])), size + 1
    products[0], products[1:at] = 1, points
    for first in range(size):
        np.multiply(points[first], points[first:], out=products[at : (at := at + size - first)])
    return products


def _upper(matrix: Floats) -> Floats:
    return matrix[np.triu_indices(len(matrix))]
