"""The slope on the label, when nothing is known about the label but its range and a least variance κ.

Let Π project on the controls, Ỹ = Y − ΠY, and m = E[label | what is observed], on a scale from 0 to 1. The slope can be
anything up to ± max E[mỸ] / κ, subject to E(m − Πm)² ≤ κ ≤ E m − E(Πm)². The model's labels play no part.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.measure.asking import Asking
from prespec_runtime.measure.corpus import Audit
from prespec_runtime.measure.equation import whitener
from prespec_runtime.measure.questions import Chunk, Question
from prespec_runtime.tables.ordering import matching_rows

_MOST_CELLS = 3000


class Extreme(NamedTuple):
    slope: float
    se: float
    is_closed_form: bool


@dataclass(frozen=True)
class _Cells(Question):
    """The distinct values of these rows of the matrix, each with its weight in the last column; None if there are many."""

    used: list[int]

    def on(self, chunk: Chunk) -> Floats | None:
        return self.merged(
            np.column_stack([chunk.scores.matrix[self.used].T, chunk.scores.weights]), np.empty((0, len(self.used) + 1))
        )

    def merged(self, first: Any, second: Any) -> Floats | None:
        if first is None or second is None:
            return None
        frame = pl.DataFrame(np.vstack([first, second]) + 0.0, orient="row")
        if frame.n_unique(values := frame.columns[:-1]) > _MOST_CELLS:
            return None
        cells, cell = _distinct(frame.select(values))
        return np.column_stack([cells, sums_by(cell, frame[:, -1].to_numpy())])


@dataclass(frozen=True)
class _Errors(Question):
    """As `Spread`, and then the residuals' range. An influence is the squared residual, or its cell's value, less `mean`."""

    residual: Floats
    mean: float
    cells: tuple[list[int], Floats, Floats] | None = None

    def on(self, chunk: Chunk) -> tuple[float, Floats, float, float]:
        influence = (residual := self.residual @ chunk.scores.matrix) ** 2
        if self.cells:
            used, values, of_each = self.cells
            cell = _distinct(pl.DataFrame(np.vstack([values, chunk.scores.matrix[used].T]) + 0.0, orient="row"))[1]
            influence = of_each[cell[len(values) :]]
        errors = chunk.scores.weights * (influence - self.mean)
        return float(errors @ errors), chunk.by_cluster(errors), residual.min(), residual.max()

    def merged(self, first: Any, second: Any) -> tuple[float, Floats, float, float]:
        return first[0] + second[0], first[1] + second[1], min(first[2], second[2]), max(first[3], second[3])


def _distinct(frame: pl.DataFrame) -> tuple[Floats, Indices]:
    """The distinct rows in order, and each row's place among them."""
    cells = frame.unique().sort(frame.columns)
    return cells.to_numpy(), matching_rows(frame.get_columns(), cells.get_columns())


def greatest_slope(audit: Audit, variance: float, label_range: float | None) -> Asking[Extreme]:
    size = len(audit.means)
    used = [*range(size - 2), size - 1]
    products = audit.products[np.ix_(used, used)]
    whiten = whitener(products[:-1, :-1])
    on_used, residual = np.append(-whiten.T @ (whiten @ products[:-1, -1]), 1), np.zeros(size)
    residual[used] = on_used
    sd = math.sqrt(max(0.0, on_used @ products @ on_used))
    ((squares, sums, least, greatest),) = yield [_Errors(residual, sd**2)]

    def extreme(slope: float, scale: float, *, is_closed_form: bool) -> Extreme:
        return Extreme(slope, scale * math.sqrt(sums @ sums if audit.clusters else squares), is_closed_form)

    # By the Cauchy-Schwarz inequality. It is attained if a label in proportion to Ỹ fits in the range.
    slope = sd / math.sqrt(variance)
    if label_range and sd and math.sqrt(variance) * (greatest - least) > sd * label_range * (1 + 1e-9):
        (cells,) = yield [_Cells(used)]
        if cells is not None:
            values, mass = cells[:, :-1], cells[:, -1]
            if found := _programme(whiten @ values[:, :-1].T, values @ on_used / sd, mass, variance / label_range**2):
                ((squares, sums, _, _),) = yield [_Errors(residual, mass @ found[1], (used, values, found[1]))]
                return extreme(min(slope, found[0] * sd / label_range), sd / label_range, is_closed_form=False)
    return extreme(slope, 1 / (2 * (sd or 1) * math.sqrt(variance)), is_closed_form=True)


def _programme(basis: Floats, residual: Floats, mass: Floats, variance: float) -> tuple[float, Floats] | None:
    """The greatest slope, and each cell's influence on it, which is its term in the Lagrangian."""
    import cvxpy

    cp: Any = cvxpy
    m, projection = cp.Variable(len(mass), bounds=[0, 1]), cp.Variable(len(basis))
    spread = cp.sum_squares(cp.multiply(np.sqrt(mass), m - basis.T @ projection)) <= variance
    room = mass @ m - cp.sum_squares(projection) >= variance
    problem = cp.Problem(cp.Maximize((mass * residual) @ m), [projection == (basis * mass) @ m, spread, room])
    try:
        with warnings.catch_warnings(action="ignore"):
            problem.solve(solver=cp.CLARABEL)
    except cp.SolverError:
        return None
    if problem.status != cp.OPTIMAL:
        return None
    fitted = projection.value @ basis
    left = m.value - fitted
    terms = (
        left * residual - spread.dual_value * left**2 + room.dual_value * (m.value - 2 * m.value * fitted + fitted**2)
    )
    return float(problem.value) / variance * (1 + 1e-7), terms / variance
