"""The two sides of a bracket, for every component of a problem at once.

Inner: a point that meets every row exactly attains its value.

Outer: for any multipliers y, with side = ceiling where y > 0 and floor where y < 0, each y × (side − row) is at least
0 at a feasible point. Adding them to g, and then forgetting the rows, gives

    max g  ≤  Σ y × side  +  Σ over units of  max over the box of [ g's term − Σ y × coefficient × φ(x − centre) ].

Poor multipliers give a poor bound, never a false one.
"""

import math
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Indices, Mask
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Phi, Problem, crossings, owners, starts

MAX_BITS = 400_000


class Rejected(Exception):
    """The certificate proves nothing."""


class Fractions(NamedTuple):
    """The denominators are positive: one for each numerator, or one for all."""

    numerators: Ints
    denominators: Ints

    def among(self, index: Indices) -> "Fractions":
        shared = len(self.denominators) == 1
        return Fractions(self.numerators[index], self.denominators[0 * index if shared else index])

    def by_run(self, counts: Indices) -> tuple[Ints, Ints]:
        """The numerators, over one denominator for each run of entries."""
        if len(self.numerators) != counts.sum() or len(self.denominators) not in (1, counts.sum()):
            raise Rejected("a vector has the wrong length")
        if len(self.denominators) == 1:
            return self.numerators, self.denominators[np.zeros(len(counts), np.intp)]
        first, run = starts(counts), owners(counts)
        common = self.denominators.maxima(first)
        uneven = np.unique(run[common.array[run] % self.denominators.array != 0])
        multiples = [_multiple(self.denominators.array[first[at] : first[at] + counts[at]].tolist()) for at in uneven]
        common = common.updated(uneven, Ints.of(multiples))
        return self.numerators * (common[run] // self.denominators), common


def _multiple(denominators: list[int]) -> int:
    common = 1
    for denominator in set(denominators):
        if (common := math.lcm(common, denominator)).bit_length() > MAX_BITS:
            raise Rejected("its numbers are too long")
    return common


def feasible(problem: Problem[Ints], x: Ints, denominator: Ints) -> Mask:
    """For each component, whether x / denominator is in the box and meets every row."""
    scale = denominator[problem.unit_component]
    holds = np.ones(len(problem.sizes), bool)
    holds[problem.unit_component[(x < problem.low * scale) | (x > problem.high * scale)]] = False
    for phi, terms in problem.terms.items():
        unit, row = problem.unit[terms], problem.row[terms]
        value, side = x[unit], denominator[problem.row_component]
        coefficient = problem.coefficient[terms]
        if phi != Phi.LINEAR:
            value = abs(value - problem.centre[terms] * scale[unit])
        if phi == Phi.SQUARE:
            value, side, coefficient = value * value, side * side, coefficient + Ints(problem.rounded[row])
        if phi == Phi.COUNT:
            value, side = Ints((value > 0) | problem.spent[terms]), Ints.of(1)
        level = (coefficient * value).sums(row, len(problem.phi))
        broken = (problem.has_floor & (level < problem.floor * side)) | (
            problem.has_ceiling & (level > problem.ceiling * side)
        )
        holds[problem.row_component[broken & (problem.phi == phi)]] = False
    return holds


def attained(problem: Problem[Ints], objective: Objective, x: Ints, denominator: Ints) -> Fractions:
    """For each component, g(x / denominator)."""
    component, components = problem.unit_component, len(problem.sizes)
    linear = (objective.linear * x).sums(component, components)
    if objective.quadratic is None:
        return Fractions(linear, denominator)
    quadratic = (objective.quadratic * x * x).sums(component, components)
    return Fractions(quadratic + linear * denominator, denominator * denominator)


def ceilings(problem: Problem[Ints], objective: Objective, multipliers: Fractions) -> Fractions:
    """For each component, a number that g cannot exceed."""
    y, denominator = multipliers.by_run(problem.heights)
    if (((y > 0) & ~problem.has_ceiling) | ((y < 0) & ~problem.has_floor)).any():
        raise Rejected("a multiplier points at a side that its row does not have")
    components, units, scale = len(problem.sizes), len(problem.low), denominator[problem.unit_component]
    total = (y * problem.ceiling.where(y > 0, problem.floor)).sums(problem.row_component, components)
    quadratic = None if objective.quadratic is None else objective.quadratic * scale
    linear = objective.linear * scale
    pulls = {phi: y[problem.row[terms]] * problem.coefficient[terms] for phi, terms in problem.terms.items()}
    if Phi.LINEAR in pulls:
        linear -= pulls[Phi.LINEAR].sums(problem.unit[problem.terms[Phi.LINEAR]], units)
    if Phi.SQUARE in pulls:
        unit, centre = problem.unit[problem.terms[Phi.SQUARE]], problem.centre[problem.terms[Phi.SQUARE]]
        bend, moment = pulls[Phi.SQUARE].sums(unit, units), pulls[Phi.SQUARE] * centre
        quadratic = -bend if quadratic is None else quadratic - bend
        linear += moment.sums(unit, units) * 2
        total -= (moment * centre).sums(problem.unit_component[unit], components)
    if pulls.keys() & {Phi.ABS, Phi.COUNT}:
        best = _peaks_by_piece(problem, quadratic, linear, pulls)
    else:
        best = _peaks(quadratic, linear, problem.low, problem.high)
    return Fractions(total + best.sums(problem.unit_component, components), denominator)


def _peaks_by_piece(problem: Problem[Ints], quadratic: Ints | None, linear: Ints, pulls: dict[Phi, Ints]) -> Ints:
    counts, unit = problem.pieces.counts, problem.pieces.unit
    low, high = Ints(problem.pieces.low), Ints(problem.pieces.high)
    if Phi.COUNT in pulls:
        # A count drops to 0 at one point, so the start of each piece becomes a piece of its own.
        counts, unit = 2 * counts, np.repeat(unit, 2)
        twice = np.arange(len(unit)) // 2
        low, high = low[twice], high[twice].where(np.arange(len(unit)) % 2 == 1, low[twice])
    linear, constant = linear[unit], Ints.of(0)
    for phi in pulls.keys() & {Phi.ABS, Phi.COUNT}:
        terms = problem.terms[phi]
        term, piece = crossings(problem.unit[terms], counts)
        pull, centre = pulls[phi][term], problem.centre[terms[term]]
        if phi == Phi.ABS:
            signed = pull.where(low[piece] >= centre, -pull)
            linear -= signed.sums(piece, len(unit))
            constant += (signed * centre).sums(piece, len(unit))
        else:
            counted = ~(low[piece].equals(centre) & high[piece].equals(centre)) | problem.spent[terms[term]]
            constant -= pull.where(counted, 0).sums(piece, len(unit))
    return (_peaks(None if quadratic is None else quadratic[unit], linear, low, high) + constant).maxima(starts(counts))


def _peaks(quadratic: Ints | None, linear: Ints, low: Ints, high: Ints) -> Ints:
    """The greatest value of each parabola on its interval, rounded up to an integer."""
    if quadratic is None:
        return linear * high.where(linear > 0, low)
    rise_low, rise_high = quadratic * low + linear, quadratic * high + linear
    at_ends = (rise_low * low).at_least(rise_high * high)
    if not (quadratic < 0).any():
        return at_ends
    # The slope, 2 × quadratic × x + linear, is positive at the low end and negative at the high one.
    inside = np.flatnonzero((rise_low * 2 > linear) & (rise_high * 2 < linear))
    return at_ends.updated(inside, -(linear[inside] * linear[inside] // (quadratic[inside] * 4)))
