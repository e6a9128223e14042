"""From a solver's nearly feasible point to one that meets every row exactly, and is nearly as good."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from prespec_runtime.arrays import Mask
from prespec_runtime.checker.bounds import Fractions, feasible
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Phi, Problem, refined, starts
from prespec_runtime.solver import knapsack, methods, nested
from prespec_runtime.solver.search import AT_CENTRE
from prespec_runtime.solver.view import bits, grown, replaced, shrunk

_SLOPE_BITS = 14
_RETREATS = 38, 32, 26

Attempt = Callable[[Problem[Ints], Objective, Ints, int, Fractions], tuple[Fractions, Mask]]


def settle(
    problem: Problem[Ints], objective: Objective, near: Ints, grid: int, anchor: Fractions | None
) -> tuple[Fractions, Mask]:
    """A point for each component, from near / grid, and whether it is feasible. The anchor, if any, is the last resort."""
    concave = objective.quadratic is not None and bool((objective.quadratic < 0).any())
    attempts: list[Attempt] = []
    if Phi.SQUARE in problem.terms:
        flat = problem.has_floor & problem.has_ceiling & problem.floor.equals(problem.ceiling)
        if anchor and nested.suits(problem) and (concave or objective.quadratic is None):
            attempts += [partial(_retreat_and_mend, halvings) for halvings in _RETREATS]
        elif anchor and not flat.any() and Phi.COUNT not in problem.terms:
            attempts += [partial(_retreat, halvings) for halvings in _RETREATS]
    elif not concave:
        attempts.append(partial(_best_vertex, None))
    attempts += [*(partial(_best_vertex, halvings) for halvings in (24, 17, 10)), _nearest_whole]
    point, found = anchor or Fractions(problem.low, Ints.of(1)), np.zeros(len(problem.sizes), bool)
    for attempt in attempts:
        if not len(left := np.flatnonzero(~found)):
            break
        tile, units = problem.tile(left) if found.any() else problem, problem.units_of(left)
        candidate, holds = attempt(tile, objective.among(units), near[units], grid, point.among(units))
        own = tile.units_of(np.flatnonzero(holds))
        point = candidate if len(own) == len(problem.low) else replaced(point, units[own], candidate.among(own))
        found[left[holds]] = True
    return point, found


def _retreat(
    halvings: int, problem: Problem[Ints], objective: Objective, near: Ints, grid: int, anchor: Fractions
) -> tuple[Fractions, Mask]:
    return _tested(problem, Fractions(_towards(anchor, halvings, near, grid), Ints.of(grid)))


def _towards(anchor: Fractions, halvings: int, near: Ints, grid: int) -> Ints:
    """Step a little towards the anchor, which is usually well inside."""
    inside = Ints((anchor.numerators * grid // anchor.denominators).array)
    return near - (near - inside) // (1 << halvings) - Ints(near > inside)


def _retreat_and_mend(
    halvings: int, problem: Problem[Ints], objective: Objective, near: Ints, grid: int, anchor: Fractions
) -> tuple[Fractions, Mask]:
    """Retreat into the ellipsoid, then meet each linear row exactly, by moves that are far shorter than the retreat."""
    x, (rows, units) = _towards(anchor, halvings, near, grid), nested.rows_apart(problem)
    rows, own = refined(rows, grid), x[units]
    own = own.at_least(rows.low).at_most(rows.high)
    reach = (rows.high - rows.low).maxima(starts(rows.sizes))[rows.unit_component] // 2**45 + 3
    level = (rows.coefficient * own).sums(rows.row, len(rows.sizes))
    low, high = (rows.low - own).at_least(-reach), (rows.high - own).at_most(reach)
    moves = replace(
        rows, low=Ints(low.array), high=Ints(high.array), floor=rows.floor - level, ceiling=rows.ceiling - level
    )
    move, scale = knapsack.solve_exactly(moves, Objective(None, Ints(np.zeros(len(own), np.int64)))).x
    point = replaced(Fractions(x, Ints.of(grid)), units, Fractions(own * scale + move, scale * grid))
    return _tested(problem, point)


def _nearest_whole(
    problem: Problem[Ints], objective: Objective, near: Ints, grid: int, anchor: Fractions
) -> tuple[Fractions, Mask]:
    """A set with no interior may still hold a point with no more digits than the data have."""
    return _tested(problem, Fractions((near + grid // 2) // grid, Ints.of(1)))


def _tested(problem: Problem[Ints], point: Fractions) -> tuple[Fractions, Mask]:
    return point, feasible(problem, *point.by_run(problem.sizes))


def _best_vertex(
    halvings: int | None, problem: Problem[Ints], objective: Objective, near: Ints, grid: int, anchor: Fractions
) -> tuple[Fractions, Mask]:
    """Maximise the objective's tangent exactly, in the whole box or in a small one about the point.

    A convex objective can only gain. Otherwise, and where a square is held to its secant, the loss is of the second
    order in the small box's width. No interior is needed.
    """
    slope = (
        objective.linear if objective.quadratic is None else objective.linear * grid + objective.quadratic * near * 2
    )
    width = ((problem.high - problem.low) * grid).maxima(starts(problem.sizes))[problem.unit_component]
    narrowed, scale = problem, 1
    if Phi.COUNT in problem.terms:
        terms = problem.terms[Phi.COUNT]
        unit, centre = problem.unit[terms], problem.centre[terms]
        held = (abs(near[unit] - centre * grid) * round(1 / (2 * AT_CENTRE)) <= width[unit]) & (
            problem.low[unit] <= centre
        )
        held &= centre <= problem.high[unit]
        spent = problem.spent.copy()
        spent[terms[~held]] = True
        low, high = (end.updated(unit[held], centre[held]) for end in (problem.low, problem.high))
        narrowed = replace(problem, low=low, high=high, spent=spent)
    if halvings is not None:
        narrowed, scale, reach = refined(narrowed, grid), grid, width // 2**halvings + 1
        near = near.at_least(narrowed.low).at_most(narrowed.high)
        narrowed = replace(narrowed, low=narrowed.low.at_least(near - reach), high=narrowed.high.at_most(near + reach))
        # At an optimum many slopes are nearly 0. Their noise would cost the exact simplex a pivot each.
        size = bits(abs(slope).maxima(starts(problem.sizes)))[problem.unit_component]
        slope = grown(shrunk(slope, size), np.full(len(size), _SLOPE_BITS))
    solution = methods.vertices(narrowed, Objective(None, slope))
    return _tested(problem, Fractions(solution.x.numerators, solution.x.denominators * scale))
