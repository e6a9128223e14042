"""A problem as a linear programme, in floats or in rationals.

There is a column for each piece of each unit, and x = low + the sum of its columns. An absolute value is linear on a
piece. A count becomes its convex hull, which allows more; a square becomes its secant, which allows less.
"""

from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Array, Floats, Indices, sums_by
from prespec_runtime.checker.problem import Phi, Problem, crossings, starts
from prespec_runtime.solver.view import Costs


class Program(NamedTuple):
    """0 ≤ z ≤ length and floor ≤ Az ≤ ceiling. A's entries are in the order of their rows."""

    unit: Indices
    length: Array
    row: Indices
    column: Indices
    value: Array
    floor: Array
    ceiling: Array


def linearise(problem: Problem[Array]) -> Program:
    pieces = problem.pieces
    term, column = crossings(problem.unit, pieces.counts)
    slope, at_low = np.ones(len(term), problem.low.dtype), problem.low[problem.unit] - problem.centre
    for phi in problem.terms.keys() - {Phi.LINEAR}:
        entries, terms = np.flatnonzero(problem.phi[problem.row[term]] == phi), problem.terms[phi]
        own, piece = term[entries], column[entries]
        centre, low, high = problem.centre[own], problem.low[problem.unit[own]], problem.high[problem.unit[own]]
        right = pieces.low[piece] >= centre
        if phi == Phi.ABS:
            slope[entries], at_low[terms] = np.where(right, 1, -1), abs(at_low[terms])
        elif phi == Phi.SQUARE:
            slope[entries], at_low[terms] = pieces.low[piece] + pieces.high[piece] - 2 * centre, at_low[terms] ** 2
        else:
            side = np.where(right, high - centre, low - centre)
            open_ = (low <= centre) & (centre <= high) & ~problem.spent[own] & (side != 0)
            slope[entries] = np.where(open_, 1 / np.where(open_, side, 1), 0)
            at_low[terms] = ((at_low[terms] != 0) | problem.spent[terms]).astype(np.intp)
    base = np.add.reduceat(problem.coefficient * at_low, starts(problem.lengths))
    value = problem.coefficient[term] * slope
    return Program(
        pieces.unit,
        pieces.high - pieces.low,
        problem.row[term],
        column,
        value,
        problem.floor - base,
        problem.ceiling - base,
    )


def in_order(program: Program) -> Program:
    """Add rows that fill no piece further than the one before it. A convex objective would otherwise skip ahead."""
    wide = np.flatnonzero(program.length > 1e-12)
    same = program.unit[wide[:-1]] == program.unit[wide[1:]]
    pairs = np.column_stack([wide[:-1][same], wide[1:][same]])
    values = program.length[pairs[:, ::-1]] / program.length[pairs].max(axis=1, keepdims=True, initial=0) * [1, -1]
    return program._replace(
        row=np.concatenate([program.row, len(program.floor) + np.arange(pairs.size) // 2]),
        column=np.concatenate([program.column, pairs.ravel()]),
        value=np.concatenate([program.value, values.ravel()]),
        floor=np.concatenate([program.floor, np.zeros(len(pairs))]),
        ceiling=np.concatenate([program.ceiling, np.full(len(pairs), np.inf)]),
    )


def secants(problem: Problem[Array], costs: Costs) -> Floats:
    """The slope of the objective's secant on each column."""
    pieces = problem.pieces
    slopes: Floats = costs.linear[pieces.unit] + costs.quadratic[pieces.unit] * (pieces.low + pieces.high)
    return slopes


def thrift(problem: Problem[Array], program: Program) -> Floats:
    """A small cost for using a count. With no other objective, it leads to a point at which few units deviate."""
    counts = np.flatnonzero(program.row < len(problem.phi))
    counts = counts[problem.phi[program.row[counts]] == Phi.COUNT]
    return -1e-4 * sums_by(program.column[counts], program.value[counts], len(program.length))
