"""Branch and bound, on all components at once, within a budget of nodes.

A node's relaxation can fall short in two ways. A count may be exceeded: then one of its terms is split. A convex
objective may be overstated by its secants: then the unit with the greatest excess is cut at its value.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Array, Floats, Indices, Mask, sums_by
from prespec_runtime.checker import tree
from prespec_runtime.checker.bounds import Fractions
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Phi, Problem, runs, starts
from prespec_runtime.solver import methods
from prespec_runtime.solver.view import Relaxed, View, grown, multipliers, replaced

AT_CENTRE = 1e-7
"""A unit this near a count's centre, as a share of the box, does not deviate."""
_MAX_ROUNDS = 500


class _Nodes(NamedTuple):
    """For each node. `y` has an entry for each of their rows."""

    root: Indices
    bound: Floats
    branches: Mask
    which: Indices
    point: Floats
    on_term: Mask
    y: Floats


class Search:
    """`best` is the best point found in each component, as the view has it; `found` says where there is one."""

    def __init__(
        self, problem: Problem[Ints], objective: Objective, anchor: Fractions | None = None, *, feasible: bool = False
    ) -> None:
        self.problem, self.objective, self.view = problem, objective, View(problem)
        self.costs, count = self.view.costs(objective), len(problem.sizes)
        self.best = self.view.floats.low.copy() if anchor is None else self.view.place_of(anchor)
        self.found = np.full(count, anchor is not None)
        self._feasible = feasible or anchor is not None
        # Without a point to beat, a search for any point only has to reach 0, and one for the best takes the first.
        start = sums_by(problem.unit_component, self.costs.at(self.best))
        self.value = start if anchor else np.full(count, -np.inf if feasible else -1e-6)
        nothing = np.zeros(0, np.intp)
        self.splits = tree.Splits(nothing, nothing, Ints(nothing), nothing > 0)
        self.nodes = self._solve(np.arange(count), np.arange(count))
        self.is_leaf = np.ones(count, bool)

    def run(self, budget: methods.Budget) -> None:
        sizes, cells, tolerance = self.problem.sizes, budget.cells, self._tolerance()
        made = np.zeros(len(sizes), np.intp)
        for _ in range(_MAX_ROUNDS):
            nodes = self.nodes
            open_ = np.flatnonzero(self.is_leaf & nodes.branches)
            root, gap = nodes.root[open_], nodes.bound[open_] - self.value[nodes.root[open_]]
            widest = np.zeros(len(sizes))
            np.maximum.at(widest, root, gap)
            wide = (gap > tolerance[root]) & (gap >= widest[root] / 2)
            # The widest gaps go first in each component and, among equals, the newest node.
            chosen = open_[wide][np.lexsort((-open_[wide], -gap[wide], root[wide]))]
            root = nodes.root[chosen]
            rank = np.arange(len(chosen)) - np.searchsorted(root, root)
            chosen = chosen[(made[root] + 2 * rank + 2 <= budget.nodes[root]) & (self.found[root] | (rank < 2))]
            chosen = chosen[np.cumsum(2 * sizes[nodes.root[chosen]]) <= cells]
            if not len(chosen):
                return
            np.add.at(made, nodes.root[chosen], 2)
            cells -= 2 * sizes[nodes.root[chosen]].sum()
            self._split(chosen)

    def multipliers(self, exact: bool) -> Fractions:
        """Those of the leaves, in order. If `exact`, a leaf that may hold the optimum gets them from an exact solve."""
        leaves, heights = np.flatnonzero(self.is_leaf), self.problem.heights[self.nodes.root]
        root, y = self.nodes.root[leaves], self.nodes.y[runs(starts(heights)[leaves], heights[leaves])]
        rows = self.problem.rows_of(root)
        exponents = np.repeat(self.costs.bits[root], heights[leaves]) - self.view.row_bits[rows]
        allowed = np.where(y > 0, self.problem.has_ceiling[rows], self.problem.has_floor[rows])
        result = multipliers(np.where(allowed, y, 0), heights[leaves], exponents)
        near = np.flatnonzero(np.abs(self.nodes.bound[leaves] - self.value[root]) < 1e-7)
        if not exact or not len(near):
            return result
        tile = tree.at_nodes(self.problem, self.splits, leaves[near], root[near])
        solved = methods.vertices(tile, self.objective.among(self.problem.units_of(root[near])))
        kept = np.flatnonzero(solved.found)
        mended = runs(starts(heights[leaves])[near[kept]], tile.heights[kept])
        return replaced(result, mended, solved.y.among(tile.rows_of(kept)))

    def _tolerance(self) -> Floats:
        quadratic, linear = self.costs.quadratic, self.costs.linear
        if not (quadratic > 0).any():
            return np.full(len(self.value), 1e-8 if quadratic.any() else 1e-10)
        offset = sums_by(self.problem.unit_component, linear**2 / np.maximum(4 * quadratic, 1e-300))
        tolerance: Floats = np.where(self.problem.sizes > 50, 5e-7, 2e-8) * (self.value + offset) + 1e-14
        return tolerance

    def _split(self, chosen: Indices) -> None:
        nodes, splits = self.nodes, self.splits
        root, on_term = nodes.root[chosen], nodes.on_term[chosen]
        unit = starts(self.problem.sizes)[root] + nodes.which[chosen] * ~on_term
        point = (self.problem.low[unit] + grown(nodes.point[chosen], self.view.unit_bits[unit])).where(~on_term, 0)
        self.splits = tree.Splits(
            np.append(splits.node, chosen),
            np.append(splits.which, nodes.which[chosen]),
            Ints.joined([splits.point, point]),
            np.append(splits.on_term, on_term),
        )
        children = self._solve(len(nodes.root) + np.arange(2 * len(chosen)), np.repeat(root, 2))
        self.nodes = _Nodes._make(map(np.concatenate, zip(nodes, children, strict=True)))
        self.is_leaf[chosen] = False
        self.is_leaf = np.append(self.is_leaf, np.ones(2 * len(chosen), bool))

    def _solve(self, numbers: Indices, root: Indices) -> _Nodes:
        at_root = not len(self.splits.node)
        if at_root:
            problem, costs, empty = self.view.floats, self.costs, np.zeros(len(root), bool)
        else:
            exact, units = tree.at_nodes(self.problem, self.splits, numbers, root), self.problem.units_of(root)
            low, high = (np.clip(self.view.position(end, units), 0, 1) for end in (exact.low, exact.high))
            problem = replace(self.view.floats.tile(root), low=low, high=np.maximum(low, high), spent=exact.spent)
            costs, empty = self.costs.among(units, root), tree.is_empty(exact)
        relaxed = methods.relax(problem, costs, elastic=not (at_root and self._feasible))
        component, usable = problem.unit_component, (relaxed.shortfall == 0) & ~empty
        value = sums_by(component, costs.at(relaxed.x))
        bound = value + sums_by(component, relaxed.excess) - relaxed.shortfall
        unit = _greatest(relaxed.excess, problem.sizes)
        margin = 0.05 * (problem.high[unit] - problem.low[unit])
        point = np.clip(relaxed.x[unit], problem.low[unit] + margin, problem.high[unit] - margin)
        which, on_term = unit - starts(problem.sizes), np.zeros(len(root), bool)
        if Phi.COUNT in problem.terms:
            on_term, term, priority = _exceeded_counts(problem, relaxed)
            which = np.where(on_term, term, which)
            if at_root and on_term.any():
                self._try_rounding(priority)
        self._offer(problem, relaxed.x, np.where(usable & ~on_term, value, -np.inf), root)
        branches = ~empty & ~np.isnan(bound) & (on_term | (relaxed.excess[unit] > 1e-14))
        return _Nodes(
            root, np.where(empty | np.isnan(bound), -np.inf, bound), branches, which, point, on_term, relaxed.y
        )

    def _offer(self, problem: Problem[Array], x: Floats, value: Floats, root: Indices) -> None:
        better = np.flatnonzero(value > self.value[root])
        better = better[np.argsort(-value[better], kind="stable")]
        better = better[np.unique(root[better], return_index=True)[1]]
        self.best[self.problem.units_of(root[better])] = x[problem.units_of(better)]
        self.value[root[better]], self.found[root[better]] = value[better], True

    def _try_rounding(self, priority: Floats) -> None:
        """Let each count's most wanted terms deviate, with those that deviate at the best point, and hold the others."""
        problem, terms = self.view.floats, self.problem.terms[Phi.COUNT]
        unit, row, centre = problem.unit[terms], problem.row[terms], problem.centre[terms]
        needed = self.found[problem.unit_component[unit]] & (np.abs(self.best[unit] - centre) > AT_CENTRE)
        order = np.lexsort((-(priority[terms] + 2 * needed + 4 * ((centre < 0) | (centre > problem.high[unit]))), row))
        rank = np.empty(len(terms))
        rank[order] = np.arange(len(terms)) - np.searchsorted(row, row)
        free = (rank + 1) * problem.coefficient[terms] <= problem.ceiling[row]
        low, high, spent = problem.low.copy(), problem.high.copy(), problem.spent.copy()
        low[unit[~free]] = high[unit[~free]] = np.clip(centre, 0, problem.high[unit])[~free]
        spent[terms[free]] = True
        held = replace(problem, low=low, high=high, spent=spent)
        relaxed = methods.relax(held, self.costs, elastic=True)
        usable = (relaxed.shortfall == 0) & ~_exceeded_counts(held, relaxed)[0]
        value = sums_by(problem.unit_component, self.costs.at(relaxed.x))
        self._offer(problem, relaxed.x, np.where(usable, value, -np.inf), np.arange(len(value)))


def _exceeded_counts(problem: Problem[Array], relaxed: Relaxed) -> tuple[Mask, Indices, Floats]:
    """Whether each component exceeds a count, the term to split if so, and how far each term is towards its end."""
    unit, row, centre = problem.unit, problem.row, problem.centre
    low, high, gap = problem.low[unit], problem.high[unit], relaxed.x[unit] - centre
    is_count, settled = problem.phi[row] == Phi.COUNT, problem.spent | (centre < low) | (centre > high)
    deviates = is_count & (settled | (np.abs(gap) > AT_CENTRE))
    exceeded = (problem.phi == Phi.COUNT) & (sums_by(row, problem.coefficient * deviates) > problem.ceiling + 1e-9)
    share = np.minimum(np.abs(gap) / np.maximum(np.where(gap > 0, high - centre, centre - low), 1e-200), 1)
    doubt = np.where(deviates & ~settled & exceeded[row], 1 + share * (1 - share), 0)
    counts = np.add.reduceat(problem.lengths, starts(problem.heights))
    term = _greatest(doubt, counts)
    return doubt[term] > 0, term - starts(counts), share


def _greatest(values: Floats, counts: Indices) -> Indices:
    """The position of the first greatest value in each run."""
    first = starts(counts)
    at_peak = np.flatnonzero(values == np.repeat(np.maximum.reduceat(values, first), counts))
    return at_peak[np.searchsorted(at_peak, first)]
