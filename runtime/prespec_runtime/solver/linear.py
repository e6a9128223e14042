"""Exact answers for linear objectives: HiGHS finds a vertex, and rounding or the exact simplex makes it exact."""

from dataclasses import replace
from typing import Any

import numpy as np
from gmpy2 import mpq

from prespec_runtime.arrays import Array, Mask, sums_by
from prespec_runtime.checker.bounds import Fractions, attained, ceilings, feasible
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Phi, Problem, starts
from prespec_runtime.solver.highs import Model, Vertex
from prespec_runtime.solver.program import Program, linearise
from prespec_runtime.solver.simplex import Simplex, Start
from prespec_runtime.solver.view import View, grown, joined

_to_rationals = np.frompyfunc(mpq, 1, 1)


class LinearSolver:
    """One problem, for many objectives. A count is relaxed to its hull and a square is tightened to its secant."""

    def __init__(self, problem: Problem[Ints]) -> None:
        self.problem, self.view = problem, View(problem)
        self.program = linearise(self.view.floats)
        self.model = Model(self.program)
        self._simplex: Simplex | None = None

    def maximise(self, objective: Objective) -> tuple[Fractions, Fractions]:
        """The point and the multipliers. Raises `Empty` or `OutOfPivots`."""
        costs = self.view.costs(objective)
        vertex = self.model.maximise(costs.linear[self.program.unit])
        if vertex.optimal and (rounded := self._in_integers(vertex, objective, costs.bits)):
            return rounded
        self._simplex = self._simplex or Simplex(
            _exact_program(self.problem), self.problem.has_floor, self.problem.has_ceiling
        )
        gains = _rationals(objective.linear)[self.program.unit]
        z, y = self._simplex.maximise(gains, _start(self.program, vertex))
        x = _fractions(np.add.reduceat(z, starts(self.problem.pieces.counts)))
        return Fractions(x.numerators + self.problem.low * x.denominators, x.denominators), _fractions(y)

    def maximise_each(self, objective: Objective) -> tuple[Fractions, Fractions]:
        """For objectives that stand one after another."""
        spans = np.arange(len(objective.linear)).reshape(-1, len(self.problem.low))
        points, multipliers = zip(*(self.maximise(objective.among(span)) for span in spans), strict=True)
        return joined(list(points)), joined(list(multipliers))

    def _in_integers(
        self, vertex: Vertex, objective: Objective, cost_bits: Array
    ) -> tuple[Fractions, Fractions] | None:
        """Under orderings and smoothness the optimum is integral, and rounding finds it unless the integers are long."""
        problem, view, one = self.problem, self.view, Ints.of(1)
        if problem.terms.keys() != {Phi.LINEAR} or problem.lengths.max() > 2:
            return None
        x = Fractions(problem.low + grown(sums_by(self.program.unit, vertex.z), view.unit_bits), one)
        y = grown(vertex.y, cost_bits[problem.row_component] - view.row_bits)
        multipliers = Fractions(y.where(np.where(y > 0, problem.has_ceiling, problem.has_floor), 0), one)
        point = x.by_run(problem.sizes)
        meets = attained(problem, objective, *point).numerators.equals(
            ceilings(problem, objective, multipliers).numerators
        )
        return (x, multipliers) if meets.all() and feasible(problem, *point).all() else None


def _exact_program(problem: Problem[Ints]) -> Program:
    numbers = {name: _rationals(getattr(problem, name)) for name in ("low", "high", "floor", "ceiling", "centre")}
    untyped: Any = problem
    return linearise(
        replace(untyped, **numbers, coefficient=_rationals(problem.coefficient + Ints(problem.rounded[problem.row])))
    )


def _start(program: Program, vertex: Vertex) -> Start:
    columns, rows = len(program.length), len(program.floor)
    basic: Mask = np.zeros(columns + rows, bool)
    basic[
        slice(columns, None)
        if vertex.basis is None
        else np.where(vertex.basis < 0, columns - 1 - vertex.basis, vertex.basis)
    ] = True
    levels = sums_by(program.row, program.value * vertex.z[program.column])
    return Start(
        basic, np.concatenate([vertex.z > program.length / 2, program.ceiling - levels < levels - program.floor])
    )


def _rationals(values: Ints) -> Array:
    result: Array = _to_rationals(values.array.astype(object))
    return result


def _fractions(values: Array) -> Fractions:
    return Fractions(
        Ints.of([int(value.numerator) for value in values]), Ints.of([int(value.denominator) for value in values])
    )
