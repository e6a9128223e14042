"""Components with one row, by sorting.

Each unit starts where it uses the least of the row, and can move to where it gains the most. The moves are made in
order of gain per amount used, until the row binds. The ratio of the last one is the multiplier.
"""

from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_runtime.arrays import Array, Floats, Indices, Mask
from prespec_runtime.checker.bounds import Fractions
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Phi, Problem, starts
from prespec_runtime.solver.view import Costs, Relaxed, Solution, bits, shrunk


def solve_exactly(problem: Problem[Ints], objective: Objective) -> Solution:
    """A linear objective under a linear row or an absolute budget, or any objective under a count."""
    (phi,), low, high, price = problem.terms, problem.low, problem.high, abs(problem.coefficient)
    if phi == Phi.LINEAR:
        start, end = low.where(problem.coefficient > 0, high), high.where(problem.coefficient > 0, low)
        used = problem.coefficient * start
    else:
        start = problem.centre.at_least(low).at_most(high)
        end, used = _best_point(objective, low, high, start), price * abs(start - problem.centre)
    if phi == Phi.COUNT:
        counted = (used > 0) | problem.spent
        start, used = end.where(counted, start), price.where(counted, 0)
        slope = (
            objective.linear if objective.quadratic is None else objective.linear + objective.quadratic * (start + end)
        )
        stride, steps, rate = end - start, Ints(~end.equals(start)), slope * (end - start)
    else:
        stride, steps = Ints(np.sign((end - start).array)), abs(end - start)
        rate = objective.linear * stride
    base, room = used.sums(problem.unit_component, len(problem.sizes)), (price * steps).with_room(len(low))
    sides = (problem.floor - base).array, (problem.ceiling - base).array
    spent = _spend(problem, _exact_order(problem, rate, price), room, rate > 0, *sides)
    taken = Ints(spent.taken)
    partly = (taken > 0) & (spent.taken < room)
    x = (start * price + stride * taken).where(partly, end.where(taken > 0, start))
    y = Fractions(rate[spent.critical].where(spent.side != 0, 0), price[spent.critical].where(spent.side != 0, 1))
    return Solution(Fractions(x, price.where(partly, 1)), y, spent.shortfall <= 0)


def relax_convex(problem: Problem[Array], costs: Costs) -> Relaxed:
    """A convex objective under a linear row, with each parabola replaced by its secant."""
    low, high, a = problem.low, problem.high, problem.coefficient
    a = np.where(np.abs(a) < 1e-100, 1e-100, a)
    ratio, start = (costs.linear + costs.quadratic * (low + high)) / a, np.where(a > 0, low, high)
    base = np.add.reduceat(a * start, starts(problem.sizes))
    order = _order(problem, ratio)
    spent = _spend(problem, order, np.abs(a) * (high - low), ratio > 0, problem.floor - base, problem.ceiling - base)
    x = np.clip(start + spent.taken / a, low, high)
    shortfall = np.where(spent.shortfall > 1e-11, spent.shortfall, 0)
    # Rounding can pick a neighbour of the critical unit, whose ratio may point at the other side.
    y = spent.side * np.maximum(spent.side * ratio[spent.critical], 0)
    # Where the row cannot be met, a large multiplier takes the bound below any value of the objective.
    push = 4 * problem.sizes / np.maximum(shortfall, 1e-11) * np.where(problem.ceiling < base, 1, -1)
    return Relaxed(
        x, y + np.where(shortfall > 0, push, 0), costs.quadratic * (x - low) * (high - x), np.abs(push) * shortfall
    )


def fill(sizes: Indices, room: Array, need: Array) -> tuple[Array, Array]:
    """How much of each room is taken, in order, to meet each run's need; and the room up to and including it."""
    first, after = starts(sizes), np.cumsum(room)
    after -= np.repeat(after[first] - room[first], sizes)
    return np.minimum(np.maximum(np.repeat(need, sizes) - (after - room), 0), room), after


class _Spent(NamedTuple):
    taken: Array
    critical: Indices
    side: Indices
    """1 where the ceiling binds, −1 where the floor does, and 0 where neither does."""
    shortfall: Array


def _spend(
    problem: Problem[Ints] | Problem[Array], order: Indices, room: Array, helps: Mask, floor: Array, ceiling: Array
) -> _Spent:
    first, component, sizes = starts(problem.sizes), problem.unit_component, problem.sizes
    want = np.add.reduceat(np.where(helps, room, 0), first)
    need = np.where(problem.has_ceiling, np.minimum(want, ceiling), want)
    need = np.where(problem.has_floor, np.maximum(need, floor), need)
    in_order, after = fill(sizes, room[order], need)
    passed = np.where((need > want)[component], after < need[component], after <= need[component])
    taken = np.empty_like(in_order)
    taken[order] = in_order
    critical = order[first + np.minimum(np.add.reduceat(passed, first), sizes - 1)]
    return _Spent(
        taken,
        critical,
        (need < want).astype(np.intp) - (need > want),
        np.maximum(-need, need - after[first + sizes - 1]),
    )


def _best_point(objective: Objective, low: Ints, high: Ints, otherwise: Ints) -> Ints:
    quadratic, linear = objective
    rise = linear if quadratic is None else linear + quadratic * (low + high)
    best = high.where(rise > 0, low.where(rise < 0, otherwise))
    if quadratic is None:
        return best
    # A parabola that opens downward peaks at the forecast, which is an integer.
    peak = (linear // (quadratic * -2).at_least(1)).at_least(low).at_most(high)
    return peak.where(quadratic < 0, high.where(rise.equals(0) & (quadratic > 0), best))


def _order(problem: Problem[Ints] | Problem[Array], ratio: Floats) -> Indices:
    order = np.argsort(-ratio)
    component = problem.unit_component.astype(np.min_scalar_type(len(problem.sizes)))
    return order[np.argsort(component[order], kind="stable")]


def _exact_order(problem: Problem[Ints], rate: Ints, price: Ints) -> Indices:
    """Sort in floats, and again in fractions if that put two close ratios the wrong way round."""
    top, bottom = (shrunk(v, bits(abs(v).maxima(starts(problem.sizes)))[problem.unit_component]) for v in (rate, price))
    ratio = top / np.maximum(bottom, 1e-300)
    order = _order(problem, ratio)
    alike = np.abs(np.diff(ratio[order])) <= 1e-14 * np.abs(ratio[order[1:]])
    close = np.flatnonzero(alike & (np.diff(problem.unit_component) == 0))
    before, after = order[close], order[close + 1]
    if bottom.min() > 1e-300 and (rate[before] * price[after] >= rate[after] * price[before]).all():
        return order
    keys = list(
        zip(problem.unit_component.tolist(), map(mpq, (-rate).array.tolist(), price.array.tolist()), strict=True)
    )
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))
