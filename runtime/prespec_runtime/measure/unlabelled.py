"""The slope on the label, when nothing is known about the label but its range and a least variance κ.

Let Π project on the controls, Ỹ = Y − ΠY, and m = E[label | what is observed], on a scale from 0 to 1. The slope can be
anything up to ± max E[mỸ] / κ, subject to E(m − Πm)² ≤ κ ≤ E m − E(Πm)². The model's labels play no part.
"""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.measure.corpus import Corpus
from prespec_runtime.measure.equation import whitener

_MOST_CELLS = 3000


class Extreme(NamedTuple):
    slope: float
    se: float
    is_closed_form: bool


def greatest_slope(corpus: Corpus, variance: float, label_range: float | None) -> Extreme:
    weights = corpus.weights
    rows = np.array(
        [np.ones(len(weights)), *(column - weights @ column for column in (*corpus.columns[:-2], corpus.columns[-1]))]
    )
    basis = whitener((rows[:-1] * weights) @ rows[:-1].T) @ rows[:-1]
    residual = rows[-1] - (basis @ (weights * rows[-1])) @ basis
    sd = math.sqrt(weights @ residual**2)
    # By the Cauchy-Schwarz inequality. It is attained if a label in proportion to Ỹ fits in the range.
    slope, influence, is_closed_form = (
        sd / math.sqrt(variance),
        residual**2 / (2 * (sd or 1) * math.sqrt(variance)),
        True,
    )
    if label_range and math.sqrt(variance) * np.ptp(residual) > sd * label_range * (1 + 1e-9):
        _, first, cell = np.unique(rows.T, axis=0, return_index=True, return_inverse=True)
        if len(first) <= _MOST_CELLS and (
            found := _programme(
                basis[:, first], residual[first] / sd, sums_by(cell.ravel(), weights), variance / label_range**2
            )
        ):
            slope, influence, is_closed_form = (
                min(slope, found[0] * sd / label_range),
                found[1][cell.ravel()] * sd / label_range,
                False,
            )
    errors = weights * (influence - weights @ influence)
    return Extreme(
        slope,
        float(np.linalg.norm(errors if corpus.cluster is None else sums_by(corpus.cluster, errors))),
        is_closed_form,
    )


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
