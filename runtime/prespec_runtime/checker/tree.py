"""Branch trees. The checker makes both children of every split itself, so the leaves always cover the root.

With C components, the nodes 0 to C − 1 are their roots, and split s makes the nodes C + 2s and C + 2s + 1.
A cut has the children x ≤ point and x ≥ point. A split of a count's term has x = centre, and the term spent.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Indices, Mask
from prespec_runtime.checker.bounds import Rejected
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Phi, Problem, starts

MAX_DEPTH = 2000


class Splits(NamedTuple):
    node: Indices
    which: Indices
    """The unit that is cut, or the term that is split, counted within its component."""
    point: Ints
    on_term: Mask


def leaves_and_roots(problem: Problem[Ints], splits: Splits) -> tuple[Indices, Indices]:
    """The nodes that are not split, in order, and the component of each."""
    components, count = len(problem.sizes), len(splits.node)
    if {len(splits.which), len(splits.point), len(splits.on_term)} != {count}:
        raise Rejected("the splits have unequal lengths")
    made = components + 2 * np.arange(count)
    if (splits.node < 0).any() or (splits.node >= made).any() or len(np.unique(splits.node)) < count:
        raise Rejected("a split is of a node that is not a leaf")
    root = np.concatenate([np.arange(components), np.repeat(splits.node, 2)])
    for _ in range(MAX_DEPTH.bit_length()):
        root = root[root]
    if (root >= components).any():
        raise Rejected("a tree is too deep")
    first_term = _first_terms(problem)
    limit = np.where(splits.on_term, np.diff(first_term)[root[splits.node]], problem.sizes[root[splits.node]])
    if (splits.which < 0).any() or (splits.which >= limit).any():
        raise Rejected("a split is outside its component")
    if (problem.phi[problem.row[(first_term[root[splits.node]] + splits.which)[splits.on_term]]] != Phi.COUNT).any():
        raise Rejected("a term that is split is not a count")
    leaves = np.setdiff1d(np.arange(len(root)), splits.node, assume_unique=True)
    return leaves, root[leaves]


def at_nodes(problem: Problem[Ints], splits: Splits, nodes: Indices, roots: Indices) -> Problem[Ints]:
    """One component for each node: its root's, under every split on the way to it."""
    tile, components = problem.tile(roots), len(problem.sizes)
    owner, steps = np.arange(len(nodes)), []
    while (below := nodes >= components).any():
        owner, nodes = owner[below], nodes[below] - components
        steps.append((owner, nodes // 2, nodes % 2 == 1))
        nodes = splits.node[nodes // 2]
    if not steps:
        return tile
    owner, split, second = map(np.concatenate, zip(*steps, strict=True))
    on_term = splits.on_term[split]
    term = np.where(on_term, _first_terms(tile)[owner] + splits.which[split], 0)
    unit = np.where(on_term, tile.unit[term], starts(tile.sizes)[owner] + splits.which[split])
    point = tile.centre[term].where(on_term, splits.point[split])
    spent = tile.spent.copy()
    spent[term[on_term & second]] = True
    raised, lowered = second != on_term, ~second
    low = tile.low.updated(unit[raised], point[raised], np.maximum)
    high = tile.high.updated(unit[lowered], point[lowered], np.minimum)
    return propagated(replace(tile, low=low, high=high, spent=spent), unit)


def propagated(problem: Problem[Ints], changed: Indices | None = None) -> Problem[Ints]:
    """Shrink the boxes along every row x − x' ≤ limit until nothing moves. The rows must have a solution."""
    rows = np.flatnonzero((problem.phi == Phi.LINEAR) & (problem.lengths == 2))
    first = starts(problem.lengths)[rows]
    sign = problem.coefficient[first]
    kept = abs(sign).equals(1) & (sign + problem.coefficient[first + 1]).equals(0)
    rows, first, flipped = rows[kept], first[kept], (sign < 0)[kept]
    plus, minus = problem.unit[first + flipped], problem.unit[first + ~flipped]
    above, below = problem.has_ceiling[rows], problem.has_floor[rows]
    larger, smaller = np.concatenate([plus[above], minus[below]]), np.concatenate([minus[above], plus[below]])
    limit = Ints.joined([problem.ceiling[rows[above]], -problem.floor[rows[below]]])
    low = _pushed(problem.low, larger, smaller, limit, changed)
    return replace(problem, low=low, high=-_pushed(-problem.high, smaller, larger, limit, changed))


def is_empty(problem: Problem[Ints]) -> Mask:
    return np.logical_or.reduceat(problem.low > problem.high, starts(problem.sizes))


def _pushed(low: Ints, source: Indices, target: Indices, limit: Ints, changed: Indices | None) -> Ints:
    moved = np.zeros(len(low), bool)
    moved[slice(None) if changed is None else changed] = True
    while len(edges := np.flatnonzero(moved[source])):
        reach = low[source[edges]] - limit[edges]
        gains = reach > low[target[edges]]
        low = low.updated(target[edges[gains]], reach[gains], np.maximum)
        moved[:] = False
        moved[target[edges[gains]]] = True
    return low


def _first_terms(problem: Problem[Ints]) -> Indices:
    return np.append(starts(problem.lengths)[starts(problem.heights)], len(problem.unit))
