"""Linear programmes in floats, by HiGHS's simplex. Budgets are in iterations, never in seconds."""

from typing import Any, NamedTuple

import highspy
import numpy as np

from prespec_runtime.arrays import Array, Floats, Indices, sums_by
from prespec_runtime.checker.problem import Problem
from prespec_runtime.solver.program import Program, in_order, linearise, secants, thrift
from prespec_runtime.solver.view import Costs, Relaxed

_PENALTY = 1e5
_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}


class Vertex(NamedTuple):
    z: Floats
    y: Floats
    basis: Indices | None
    """A column's number, or −1 less a row's."""
    optimal: bool


class Model:
    """One programme, which starts each objective from the last one's basis."""

    def __init__(self, program: Program, elastic: bool = False) -> None:
        self.highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        highs = self.highs
        columns, rows = len(program.length), len(program.floor)
        for option, value in (_OPTIONS | {"simplex_iteration_limit": 1000 + 50 * (rows + columns)}).items():
            highs.setOptionValue(option, value)
        first = np.searchsorted(program.row, np.arange(rows)).astype(np.int32)
        highs.addVars(columns, np.zeros(columns), program.length)
        highs.addRows(
            rows,
            program.floor,
            program.ceiling,
            len(program.value),
            first,
            program.column.astype(np.int32),
            program.value,
        )
        if elastic:
            for sign, side in ((1.0, program.floor), (-1.0, program.ceiling)):
                has = np.flatnonzero(np.isfinite(side)).astype(np.int32)
                ones, own = np.ones(len(has)), np.arange(len(has), dtype=np.int32)
                highs.addCols(len(has), _PENALTY * ones, 0 * ones, np.inf * ones, len(has), own, has, sign * ones)
        self._columns, self._rows = np.arange(columns, dtype=np.int32), rows

    def maximise(self, gains: Floats) -> Vertex:
        highs, columns = self.highs, len(self._columns)
        highs.changeColsCost(columns, self._columns, -gains)
        highs.run()
        solution, optimal = highs.getSolution(), highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        status, basis = highs.getBasicVariables() if highs.getNumNz() else (None, None)
        if highs.getNumRow() < self._rows:  # HiGHS refuses rows with entries beyond its range.
            return Vertex(np.zeros(columns), np.zeros(self._rows), None, False)
        z = np.array(solution.col_value[:columns]) if solution.value_valid else np.zeros(columns)
        y = -np.array(solution.row_dual) if optimal else np.zeros(self._rows)
        return Vertex(z, y, np.asarray(basis, np.intp) if status == highspy.HighsStatus.kOk else None, optimal)


def relax(problem: Problem[Array], costs: Costs, elastic: bool) -> Relaxed:
    """A linear or convex objective, with no squares among the rows."""
    program, slopes = linearise(problem), secants(problem, costs)
    if costs.quadratic.any():
        program = in_order(program)
    found = Model(program, elastic).maximise(slopes if slopes.any() else thrift(problem, program))
    z = np.clip(found.z, 0, program.length)
    x = problem.low + sums_by(program.unit, z)
    excess = costs.at(problem.low) + sums_by(program.unit, slopes * z) - costs.at(x)
    levels = sums_by(program.row, program.value * z[program.column])
    missed = np.maximum(program.floor - levels, levels - program.ceiling)[: len(problem.phi)]
    shortfall = sums_by(problem.row_component, np.where(missed > 1e-8, _PENALTY * missed, 0)) + (
        0 if found.optimal else np.nan
    )
    return Relaxed(x, found.y[: len(problem.phi)], np.maximum(excess, 0), shortfall)
