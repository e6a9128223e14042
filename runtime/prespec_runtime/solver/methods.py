"""Which method suits which components, and how much search each can afford.

The solvers are imported only when a problem needs them: cvxpy takes longer to import than most studies take to run.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Array, Indices
from prespec_runtime.checker.bounds import Fractions
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Phi, Problem, batches, starts
from prespec_runtime.solver import bisection, knapsack, nested
from prespec_runtime.solver.simplex import Empty, OutOfPivots
from prespec_runtime.solver.view import Costs, Relaxed, Solution, joined

_UNITS_IN_ONE_PROGRAMME = 1000


class Budget(NamedTuple):
    """Nodes for each component, and cells, which are nodes times units, for a whole part of an analysis."""

    nodes: Indices
    cells: int


def has_one_row(problem: Problem[Ints] | Problem[Array]) -> bool:
    return len(problem.heights) == len(problem.phi)


def needs_cvxpy(problem: Problem[Ints] | Problem[Array], concave: bool) -> bool:
    return not has_one_row(problem) and (concave or Phi.SQUARE in problem.terms)


def blocks(problem: Problem[Ints], components: Indices) -> Iterator[Indices]:
    """Sets of components that one method can take together."""
    kinds = np.bitwise_or.reduceat(1 << problem.phi, starts(problem.heights))
    families = np.where(problem.heights == 1, -kinds, kinds)[components]
    for family in np.unique(families):
        alike = components[families == family]
        yield from (
            alike[batch] for batch in batches(problem.sizes[alike], _UNITS_IN_ONE_PROGRAMME * (20 if family < 0 else 1))
        )


def budget(problem: Problem[Ints], concave: bool) -> Budget:
    """Search pays in a small component. In a large one the root gives nearly all, unless its one row is linear."""
    sizes = problem.sizes
    if has_one_row(problem):
        if Phi.LINEAR in problem.terms:
            return Budget(np.minimum(4000, 2_000_000 // sizes), 40_000_000)
        return Budget(np.minimum(2000, 1_900_000 // sizes**2), 1_000_000)
    if needs_cvxpy(problem, concave):
        return Budget(np.minimum(300, 300_000 // sizes**2), 30_000)
    return Budget(np.minimum(1000, 1_900_000 // sizes**2), 300_000)


def relax(problem: Problem[Array], costs: Costs, elastic: bool) -> Relaxed:
    concave = bool((costs.quadratic < 0).any())
    if has_one_row(problem):
        return (knapsack.relax_convex if Phi.LINEAR in problem.terms and not concave else bisection.relax)(
            problem, costs
        )
    if not nested.suits(problem) or (costs.quadratic > 0).any():
        return _by_programme(problem, costs, elastic)
    relaxed = nested.relax(problem, costs)
    if len(left := np.flatnonzero(np.isnan(relaxed.shortfall))):
        units = problem.units_of(left)
        again = _by_programme(problem.tile(left), costs.among(units, left), elastic)
        relaxed.x[units], relaxed.y[problem.rows_of(left)], relaxed.excess[units], relaxed.shortfall[left] = again
    return relaxed


def _by_programme(problem: Problem[Array], costs: Costs, elastic: bool) -> Relaxed:
    if needs_cvxpy(problem, bool((costs.quadratic < 0).any())):
        from prespec_runtime.solver.conic import relax as solve
    else:
        from prespec_runtime.solver.highs import relax as solve
    answers = [
        solve(problem.tile(batch), costs.among(problem.units_of(batch), batch), elastic)
        for batch in batches(problem.sizes, _UNITS_IN_ONE_PROGRAMME)
    ]
    return Relaxed(*map(np.concatenate, zip(*answers, strict=True)))


def vertices(problem: Problem[Ints], objective: Objective) -> Solution:
    """An exact optimum of a linear objective, for each component that has one."""
    if has_one_row(problem) and Phi.SQUARE not in problem.terms:
        return knapsack.solve_exactly(problem, objective)
    parts = [_vertices(problem, objective, batch) for batch in batches(problem.sizes, _UNITS_IN_ONE_PROGRAMME)]
    return _together(parts)


def _vertices(problem: Problem[Ints], objective: Objective, components: Indices) -> Solution:
    from prespec_runtime.solver.linear import LinearSolver

    tile = problem.tile(components)
    try:
        return Solution(*LinearSolver(tile).maximise(objective.among(problem.units_of(components))), components >= 0)
    except (Empty, OutOfPivots):
        if len(components) > 1:
            return _together([_vertices(problem, objective, half) for half in np.array_split(components, 2)])
        return Solution(Fractions(tile.low, Ints.of(1)), Fractions(tile.floor * 0, Ints.of(1)), components < 0)


def _together(parts: list[Solution]) -> Solution:
    points, multipliers, found = zip(*parts, strict=True)
    return Solution(joined(list(points)), joined(list(multipliers)), np.concatenate(found))
