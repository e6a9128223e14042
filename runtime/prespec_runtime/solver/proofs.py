"""Find a proof for every goal."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np

from prespec_runtime.arrays import Indices
from prespec_runtime.checker import tree
from prespec_runtime.checker.bounds import Fractions
from prespec_runtime.checker.certificate import GoalKind, Proof, Tree, write_integers, write_vector
from prespec_runtime.checker.goals import Goals
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Phi, Problem, refined, starts
from prespec_runtime.solver import knapsack, methods
from prespec_runtime.solver.search import Search
from prespec_runtime.solver.simplex import OutOfPivots
from prespec_runtime.solver.view import bits
from prespec_runtime.solver.witness import settle

_CELLS_IN_ONE_PROOF = 20_000
_CUT_BITS = 30
"""A box is cut on a grid of about 2 to this power steps."""


class _Task(NamedTuple):
    kind: GoalKind
    goals: list[list[int]]
    components: Indices
    block: Problem[Ints]


def prove(goals: Goals, point: Fractions, advance: Callable[[float], None]) -> list[Proof]:
    """`point` is feasible. `advance` is told what share of the work each step was."""
    tasks = list(_tasks(goals))
    # HiGHS runs without the interpreter's lock, so its tasks share the cores. No task depends on another's result.
    pool = ThreadPoolExecutor(2)
    try:
        started: dict[int, Future[Proof]] = {
            at: pool.submit(_prove, task, goals, point)
            for at, task in enumerate(tasks)
            if not methods.has_one_row(task.block) and not methods.needs_cvxpy(task.block, task.kind == "least")
        }
        proofs = {}
        for at in sorted(range(len(tasks)), key=started.__contains__):
            proofs[at] = started[at].result() if at in started else _prove(tasks[at], goals, point)
            advance(1 / len(tasks))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [proofs[at] for at in range(len(tasks))]


def _tasks(goals: Goals) -> Iterator[_Task]:
    for components in methods.blocks(goals.problem, goals.components):
        block = goals.problem.tile(components)
        step = max(1, _CELLS_IN_ONE_PROOF // len(block.low))
        for kind in get_args(GoalKind):
            every = goals.every(kind)
            yield from (_Task(kind, every[at : at + step], components, block) for at in range(0, len(every), step))


def _prove(task: _Task, goals: Goals, point: Fractions) -> Proof:
    block, kind = task.block, task.kind
    objective, copies = (
        goals.objective(kind, task.goals, block.source),
        np.tile(np.arange(len(block.sizes)), len(task.goals)),
    )

    def proof(witness: Fractions, multipliers: Fractions, branches: Tree | None = None) -> Proof:
        components = write_integers(Ints(task.components))
        return Proof(kind, task.goals, components, write_vector(witness), write_vector(multipliers), branches)

    polyhedral = Phi.SQUARE not in block.terms
    if methods.has_one_row(block) and polyhedral and (kind == "difference" or Phi.COUNT in block.terms):
        return proof(*knapsack.solve_exactly(block.tile(copies), objective)[:2])
    if kind == "difference" and polyhedral and Phi.COUNT not in block.terms:
        from prespec_runtime.solver.linear import LinearSolver

        with suppress(OutOfPivots):
            return proof(*LinearSolver(block).maximise_each(objective))
    anchor = point.among(np.tile(goals.problem.units_of(task.components), len(task.goals)))
    share = len(objective.linear) / (len(goals.every(kind)) * goals.problem.sizes[goals.components].sum())
    return proof(*_by_search(task, copies, objective, anchor, share))


def _by_search(
    task: _Task, copies: Indices, objective: Objective, anchor: Fractions, share: float
) -> tuple[Fractions, Fractions, Tree | None]:
    block, grid = task.block, 1
    branching = task.kind == "greatest" or Phi.COUNT in block.terms
    if task.kind == "greatest":
        widths = bits((block.high - block.low).maxima(starts(block.sizes)))
        grid = 2 ** max(0, _CUT_BITS - int(widths[widths > 0].min(initial=_CUT_BITS)))
    roots = (refined(tree.propagated(block), grid) if branching else block).tile(copies)
    search = Search(roots, objective.refined(grid), anchor._replace(numerators=anchor.numerators * grid))
    while task.kind == "least" and not branching and (closer := _zoomed(search)):
        if not (sharper := Search(closer, objective, feasible=True)).found.all():
            break
        search = sharper
    nodes, cells = methods.budget(roots, task.kind == "least")
    search.run(methods.Budget(nodes, max(int(cells * share), 20 * len(roots.low) * (task.kind == "greatest"))))
    near, fine = search.view.point(search.best)
    witness, _ = settle(block.tile(copies) if branching else search.problem, objective, near, fine * grid, anchor)
    multipliers = search.multipliers(exact=task.kind == "difference" and Phi.SQUARE not in block.terms)
    splits = search.splits
    columns = (Ints.of(grid), Ints(splits.node), Ints(splits.which), splits.point, Ints(splits.on_term))
    return witness, multipliers, Tree(*map(write_integers, columns)) if branching else None


def _zoomed(search: Search) -> Problem[Ints] | None:
    """A smaller box about the point of least risk, if the box is so wide that the risk is lost in a solver's tolerance.

    The problem is convex, so limits that do not bind change neither the point nor the multipliers.
    """
    problem, costs, first = search.problem, search.costs, starts(search.problem.sizes)
    slope = np.abs(2 * costs.quadratic * search.best + costs.linear)
    too_wide = (np.maximum.reduceat(slope, first) < 2**-8) & (search.view.width_bits > 8) & search.found
    if not too_wide.any():
        return None
    near, grid = search.view.point(search.best)
    width = (problem.high - problem.low).maxima(first)
    centre, reach = near // grid, (width // 64).where(too_wide, width + 1)[problem.unit_component]
    return replace(problem, low=problem.low.at_least(centre - reach), high=problem.high.at_most(centre + reach))
