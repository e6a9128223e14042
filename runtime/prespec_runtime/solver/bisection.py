"""Components with one row, by bisection on its multiplier.

For a given multiplier every unit has its own best point, and the row's value at those points falls as it grows.
"""

from collections.abc import Callable

import numpy as np

from prespec_runtime.arrays import Array, Floats
from prespec_runtime.checker.problem import Phi, Problem, starts
from prespec_runtime.solver.knapsack import fill
from prespec_runtime.solver.view import Costs, Relaxed

_OCTAVES = 64
"""The multiplier is ± 2^(|t| − 64) for t between −128 and 128."""


def relax(problem: Problem[Array], costs: Costs) -> Relaxed:
    (phi,), sizes, first = problem.terms, problem.sizes, starts(problem.sizes)
    a, centre, best_point = problem.coefficient, problem.centre, _best_points(problem, costs)

    def use(x: Floats) -> Floats:
        used: Floats = a * (x if phi == Phi.LINEAR else np.abs(x - centre) if phi == Phi.ABS else (x - centre) ** 2)
        return used

    def multiplier(t: Floats) -> Floats:
        size: Floats = np.exp2(np.abs(t) - _OCTAVES)
        return np.where(t < 0, -size, size)

    def at(t: Floats) -> Floats:
        return best_point(np.repeat(multiplier(t), sizes))

    below, above = np.where(problem.has_floor, -2.0 * _OCTAVES, 0), np.full(len(sizes), 2.0 * _OCTAVES)
    # Where the best points move smoothly, the gap is of the second order in the multiplier's error.
    for _ in range(28 if phi == Phi.SQUARE and not costs.quadratic.any() else 46):
        middle = (below + above) / 2
        over = np.add.reduceat(use(at(middle)), first) > np.where(middle >= 0, problem.ceiling, problem.floor)
        below, above = np.where(over, middle, below), np.where(over, above, middle)
    lean, full = at(above), at(below)
    level = np.add.reduceat(use(lean), first)
    need = np.where(below > 0, problem.ceiling, np.clip(level, problem.floor, problem.ceiling))
    room = np.maximum(use(full) - use(lean), 0)
    share = fill(sizes, room, need - level)[0] / np.where(room > 0, room, 1)
    x = lean + share * (full - lean)
    excess = costs.quadratic * share * (1 - share) * (full - lean) ** 2
    shortfall = np.maximum(level - problem.ceiling, problem.floor - level - np.add.reduceat(room, first))
    y = multiplier(np.where(above > 0, above, below))
    return Relaxed(x, y, np.maximum(excess, 0), np.where(shortfall > 1e-11, np.inf, 0))


def _best_points(problem: Problem[Array], costs: Costs) -> Callable[[Floats], Floats]:
    (phi,), low, high, a, centre = problem.terms, problem.low, problem.high, problem.coefficient, problem.centre
    quadratic, linear, kink = costs.quadratic, costs.linear, np.clip(centre, low, high)
    if phi == Phi.LINEAR:
        return lambda y: _peak(quadratic, linear - y * a, low, high)
    if phi == Phi.SQUARE and not quadratic.any():
        pull = linear / (2 * np.maximum(a, 1e-200))
        return lambda y: np.minimum(np.maximum(centre + pull / y, low), high)
    if phi == Phi.SQUARE:
        return lambda y: _peak(quadratic - y * a, linear + 2 * y * a * centre, low, high)

    def either_side(y: Floats) -> Floats:
        price = y * a
        left, right = _peak(quadratic, linear + price, low, kink), _peak(quadratic, linear - price, kink, high)
        return np.where(costs.at(left) - price * (kink - left) > costs.at(right) - price * (right - kink), left, right)

    return either_side


def _peak(quadratic: Floats, linear: Floats, low: Floats, high: Floats) -> Floats:
    top = np.minimum(np.maximum(linear / np.maximum(-2 * quadratic, 1e-200), low), high)
    return np.where(quadratic > 0, np.where(quadratic * (low + high) + linear > 0, high, low), top)
