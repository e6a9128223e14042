"""The general convex relaxation, modelled in cvxpy: any mix of rows, with any of the objectives."""

import warnings
from typing import Any

import cvxpy
import numpy as np
from scipy import sparse

from prespec_runtime.arrays import Array, sums_by
from prespec_runtime.checker.problem import Phi, Problem, starts
from prespec_runtime.solver.program import in_order, linearise, secants, thrift
from prespec_runtime.solver.view import Costs, Relaxed

cp: Any = cvxpy
_PENALTY = 100
"""Far below the simplex's: with a greater one, the interior-point method loses the multipliers' digits."""
_SETTINGS = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10, "max_iter": 100}


def relax(problem: Problem[Array], costs: Costs, elastic: bool) -> Relaxed:
    convex, units, rows = bool((costs.quadratic > 0).any()), len(problem.low), len(problem.phi)
    program, slopes = in_order(linearise(problem)) if convex else linearise(problem), secants(problem, costs)
    columns, height = len(program.length), len(program.floor)
    z = cp.Variable(columns, bounds=[0, program.length])
    gather = sparse.csr_array((np.ones(columns), (program.unit, np.arange(columns))), (units, columns))
    x = problem.low + gather @ z
    matrix = sparse.csr_array((program.value, (program.row, program.column)), (height, columns))
    levels, constraints, squares = matrix @ z, [], np.flatnonzero(problem.phi == Phi.SQUARE)
    if convex:
        # Every square is written as its secant less a sag, and the objective and the rows share each unit's sag.
        sag, terms = cp.Variable(units, nonneg=True), problem.terms[Phi.SQUARE]
        chord = problem.low**2 + gather @ cp.multiply(problem.pieces.low + problem.pieces.high, z)
        constraints.append(cp.square(x) + sag <= chord)
        relief = sparse.csr_array(
            (problem.coefficient[terms], (problem.row[terms], problem.unit[terms])), (height, units)
        )
        levels, gain, squares = levels - relief @ sag, slopes @ z - costs.quadratic @ sag, squares[:0]
    elif costs.quadratic.any():
        gain = costs.linear @ x - cp.sum_squares(cp.multiply(np.sqrt(-costs.quadratic), x))
    else:
        gain = (slopes if slopes.any() else thrift(problem, program)) @ z
    miss: Any = cp.Variable(height, nonneg=True) if elastic else np.zeros(height)
    flat = ~np.isin(np.arange(height), squares)
    equal = flat & (program.floor == program.ceiling) & (not elastic)
    duals: list[tuple[Any, int, Any]] = []
    for chosen, sign, side in (
        (equal, 0, program.ceiling),
        (flat & ~equal, 1, program.ceiling),
        (flat & ~equal, -1, program.floor),
    ):
        if len(at := np.flatnonzero(chosen & np.isfinite(side))):
            gap = levels[at] - side[at]
            duals.append((at, sign or 1, sign * gap <= miss[at] if sign else gap == 0))
    for row, first in zip(squares, starts(problem.lengths)[squares], strict=True):
        own = slice(first, first + problem.lengths[row])
        distance = cp.multiply(np.sqrt(problem.coefficient[own]), x[problem.unit[own]] - problem.centre[own])
        duals.append((row, 1, cp.sum_squares(distance) <= problem.ceiling[row] + miss[row]))
    model = cp.Problem(
        cp.Minimize(_PENALTY * cp.sum(miss) - gain), constraints + [constraint for *_, constraint in duals]
    )
    with warnings.catch_warnings():
        # An inaccurate answer only loosens a bracket: the checker measures it.
        warnings.simplefilter("ignore")
        try:
            model.solve(solver=cp.CLARABEL, **_SETTINGS)
        except cp.SolverError:
            z.value = None
    y = np.zeros(height)
    if z.value is None:
        return Relaxed(problem.low, y[:rows], np.zeros(units), np.full(len(problem.sizes), np.nan))
    for at, sign, constraint in duals:
        y[at] += sign * np.reshape(constraint.dual_value, np.shape(at))
    excess = np.maximum(costs.quadratic * (chord.value - sag.value - x.value**2), 0) if convex else np.zeros(units)
    missed = miss.value[:rows] if elastic else np.zeros(rows)
    return Relaxed(
        x.value, y[:rows], excess, sums_by(problem.row_component, np.where(missed > 1e-9, _PENALTY * missed, 0))
    )
