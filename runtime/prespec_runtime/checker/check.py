"""Turn proofs into brackets, or reject them."""

from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import numpy as np
from gmpy2 import mpq

from prespec_runtime.arrays import Array, Indices
from prespec_runtime.checker import certificate, tree
from prespec_runtime.checker.bounds import Fractions, Rejected, attained, ceilings, feasible
from prespec_runtime.checker.certificate import GoalKind, Proof, read_integers, read_vector
from prespec_runtime.checker.goals import Goals
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Problem, batches, refined, runs, starts

_CELLS_AT_ONCE = 20_000
_fractions = np.frompyfunc(mpq, 2, 1)


class Witness(NamedTuple):
    source: Indices
    effects: Fractions


@dataclass
class Bracket:
    """inner ≤ the goal's greatest value ≤ outer."""

    inner: mpq
    outer: mpq
    covered: list[Indices] = field(default_factory=list)
    witnesses: list[Witness] = field(default_factory=list)
    statements: set[int] = field(default_factory=set)
    """The outer value holds under these restrictions alone."""


def check_point(problem: Problem[Ints], point: certificate.Vector) -> None:
    """Over an empty set every outer bound would be true, and empty of meaning."""
    if not feasible(problem, *read_vector(point).by_run(problem.sizes)).all():
        raise Rejected("its point does not meet the restrictions")


def check(goals: Goals, proofs: list[Proof]) -> dict[GoalKind, dict[tuple[int, ...], Bracket]]:
    """A bracket for every goal. `check_point` comes first."""
    brackets = {
        kind: {tuple(goal): Bracket(*[mpq(goals.constant(kind, goal))] * 2) for goal in goals.every(kind)}
        for kind in get_args(GoalKind)
    }
    tiles: dict[tuple[str, int], Problem[Ints]] = {}
    for proof in proofs:
        components = _indices(proof.components)
        if not (len(components) and proof.goals and np.isin(components, goals.components).all()):
            raise Rejected("a proof is about no component, or one that does not count")
        if not all(tuple(goal) in brackets[proof.kind] for goal in proof.goals):
            raise Rejected("a proof is about an unknown goal")
        if len(proof.goals) * goals.problem.sizes[components].sum() > len(proof.witness.numerators):
            raise Rejected("a witness is too short")
        if (shape := (proof.components, len(proof.goals))) not in tiles:
            tiles = {shape: goals.problem.tile(np.tile(components, len(proof.goals)))}
        _add(goals, proof, components, tiles[shape], [brackets[proof.kind][tuple(goal)] for goal in proof.goals])
    for bracket in (bracket for of_kind in brackets.values() for bracket in of_kind.values()):
        if not np.array_equal(np.sort(np.concatenate([goals.components[:0], *bracket.covered])), goals.components):
            raise Rejected("its proofs do not cover each component of each goal once")
    return brackets


def _add(goals: Goals, proof: Proof, components: Indices, tile: Problem[Ints], brackets: list[Bracket]) -> None:
    units, rows = len(tile.source) // len(brackets), len(tile.phi) // len(brackets)
    objective = goals.objective(proof.kind, proof.goals, tile.source[:units])
    witness, multipliers = read_vector(proof.witness), read_vector(proof.multipliers)
    x, denominator = witness.by_run(tile.sizes)
    if not feasible(tile, x, denominator).all():
        raise Rejected("a witness does not meet the restrictions")
    inner = _rationals(attained(tile, objective, x, denominator))
    if proof.tree is None:
        outer, used = _rationals(ceilings(tile, objective, multipliers)), ~multipliers.numerators.equals(0)
    else:
        grid, splits = _read_tree(proof.tree)
        roots = refined(tree.propagated(goals.problem.tile(components)), grid)
        roots = roots.tile(np.tile(np.arange(len(components)), len(brackets)))
        outer, used = (
            tree_ceilings(roots, objective.refined(grid), splits, multipliers) / grid**2,
            np.ones(len(tile.phi), bool),
        )
    for at, bracket in enumerate(brackets):
        own, its_units = (
            slice(at * len(components), (at + 1) * len(components)),
            np.arange(at * units, (at + 1) * units),
        )
        value = inner[own].sum()
        bracket.inner += value
        bracket.outer += value + (outer[own] - inner[own]).sum()
        bracket.covered.append(components)
        bracket.witnesses.append(Witness(tile.source[:units], witness.among(its_units)))
        bracket.statements.update(
            np.flatnonzero(np.bincount(tile.statement[:rows][used[at * rows : (at + 1) * rows]])).tolist()
        )


def tree_ceilings(roots: Problem[Ints], objective: Objective, splits: tree.Splits, multipliers: Fractions) -> Array:
    """For each component, the greatest ceiling among its leaves: minus infinity if all their boxes are empty."""
    leaves, root = tree.leaves_and_roots(roots, splits)
    heights = roots.heights[root]
    if len(multipliers.numerators) != heights.sum() or len(multipliers.denominators) not in (1, heights.sum()):
        raise Rejected("the multipliers do not match the leaves")
    best, first_row = np.full(len(roots.sizes), -np.inf, dtype=object), starts(heights)
    for batch in batches(roots.sizes[root], _CELLS_AT_ONCE):
        problem = tree.at_nodes(roots, splits, leaves[batch], root[batch])
        own = multipliers.among(runs(first_row[batch], heights[batch]))
        values = _rationals(ceilings(problem, objective.among(roots.units_of(root[batch])), own))
        kept = ~tree.is_empty(problem)
        np.maximum.at(best, root[batch][kept], values[kept])
    return best


def _read_tree(written: certificate.Tree) -> tuple[int, tree.Splits]:
    grid = read_integers(written.grid)
    if len(grid) != 1 or (grid <= 0).any():
        raise Rejected("a tree's grid is not one positive integer")
    point, on_term = read_integers(written.point), _indices(written.on_term) != 0
    return grid.total(), tree.Splits(_indices(written.node), _indices(written.index), point, on_term)


def _indices(text: str) -> Indices:
    values = read_integers(text)
    if values.bound >= 2**40:
        raise Rejected("an index is too large")
    return values.array


def _rationals(values: Fractions) -> Array:
    result: Array = _fractions(values.numerators.array.astype(object), values.denominators.array.astype(object))
    return result
