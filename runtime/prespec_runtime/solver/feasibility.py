"""Find effects that meet every restriction exactly, or show that there are none."""

from dataclasses import replace
from typing import Literal

import numpy as np

from prespec_runtime.checker.bounds import Fractions, ceilings, feasible
from prespec_runtime.checker.check import tree_ceilings
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Phi, Problem
from prespec_runtime.solver import knapsack, methods
from prespec_runtime.solver.search import Search
from prespec_runtime.solver.simplex import Empty, OutOfPivots
from prespec_runtime.solver.view import replaced
from prespec_runtime.solver.witness import settle

Feasibility = Fractions | Literal["empty", "unknown"]


def find_point(problem: Problem[Ints]) -> Feasibility:
    point, unknown = Fractions(problem.low, Ints.of(1)), False
    for block in methods.blocks(problem, np.arange(len(problem.sizes))):
        found = _in_block(problem.tile(block))
        if isinstance(found, Fractions):
            point = replaced(point, problem.units_of(block), found)
        elif found == "empty":
            return found
        unknown |= isinstance(found, str)
    return "unknown" if unknown else point


def _in_block(problem: Problem[Ints]) -> Feasibility:
    nothing, one = Objective(None, problem.low * 0), Ints.of(1)
    if methods.has_one_row(problem) and Phi.SQUARE in problem.terms:
        nearest = Fractions(problem.centre.at_least(problem.low).at_most(problem.high), one)
        if feasible(problem, *nearest.by_run(problem.sizes)).all():
            return nearest
        return (
            "empty"
            if (ceilings(problem, nothing, Fractions(problem.floor * 0 + 1, one)).numerators < 0).any()
            else "unknown"
        )
    if methods.has_one_row(problem):
        solution = knapsack.solve_exactly(problem, nothing)
        return solution.x if solution.found.all() else "empty"

    from prespec_runtime.solver.linear import LinearSolver

    try:
        point, _ = LinearSolver(
            replace(problem, has_ceiling=problem.has_ceiling & (problem.phi != Phi.SQUARE))
        ).maximise(nothing)
    except Empty:
        return "empty"
    except OutOfPivots:
        return "unknown"
    if not problem.terms.keys() & {Phi.SQUARE, Phi.COUNT}:
        return point
    search = Search(problem, nothing)
    search.run(methods.Budget(np.full(len(problem.sizes), 2000), 300_000))
    point, found = settle(problem, nothing, *search.view.point(search.best), None)
    if found.all():
        return point
    return (
        "empty"
        if (tree_ceilings(problem, nothing, search.splits, search.multipliers(exact=False)) < 0).any()
        else "unknown"
    )
