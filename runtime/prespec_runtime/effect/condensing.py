"""Replace the points of each cell by their mean, and keep their scatter. Doing so again merges means by Chan's formula.

A cell is the points that agree in every factor. A pool with few points to spare keeps them, as they take less room.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.effect.grouping import member_of_each, sorting
from prespec_runtime.effect.points import Points, common_origin
from prespec_runtime.effect.scatter import Scatter

MOST_LEFT = 0.5
"""Rows are worth condensing by themselves if less than this share of their numbers is left."""
_ENTRIES_AT_ONCE, _PRODUCTS_AT_ONCE = 2**20, 2**17


class Store:
    """Each pool's Σ weight × deviation × deviationᵀ, as an upper triangle. Slot 0 stands for none."""

    def __init__(self, columns: int) -> None:
        self.sums = np.zeros((1, columns * (columns + 1) // 2))

    def provide(self, slots: Indices, pools: Indices) -> None:
        """Give each of these distinct pools a slot, unless it has one."""
        new, used = pools[slots[pools] == 0], len(self.sums)
        slots[new] = used + np.arange(len(new))
        self.sums.resize((used + len(new), self.sums.shape[1]), refcheck=False)

    def scatter(self, points: Points, slots: Indices) -> Scatter:
        """This uses the store up."""
        totals = np.bincount(slots, points.weights, len(self.sums))
        self.sums /= np.where(totals > 0, totals, 1)[:, None]
        return Scatter(slots, self.sums, points.origin)


class Cells:
    """How some points fall into cells and pools. Every weight must be positive."""

    def __init__(self, points: Points) -> None:
        self.points, layout = points, points.layout
        self.pool, self.pools = points.grouped(layout.pools)
        same = set(layout.cells) == set(layout.pools)
        self.cell, self.cells = (self.pool, self.pools) if same else points.grouped(layout.cells)
        self.member = member_of_each(self.cell, self.cells)
        self.pool_of_cell, self.sizes = self.pool[self.member], np.bincount(self.pool)
        self.slots = np.zeros(self.pools, np.intp)
        """Each pool's, in the store."""

    @cached_property
    def spare(self) -> Indices:
        """For each pool, the points that condensing it would save: none if that is not worth a new slot."""
        spare = self.sizes - np.bincount(self.pool_of_cell)
        return spare * ((4 * spare > len(self.points.columns)) | (self.slots > 0))

    @property
    def size(self) -> float:
        """How many numbers would be held after condensing."""
        points, columns = self.points, len(self.points.columns)
        scatter = np.count_nonzero(self.spare + self.slots) * columns * (columns + 1) / 2
        return float(points.size * (1 - self.spare.sum() / len(points.weights)) + scatter)

    @property
    def shrinks(self) -> bool:
        return self.size < MOST_LEFT * self.points.size

    def condensed(self, store: Store) -> tuple[Points, Indices]:
        """The points that are left, and the slot of each."""
        points, chosen = self.points, self.spare > 0
        if not chosen.any():
            return points, self.slots[self.pool]
        store.provide(self.slots, np.flatnonzero(chosen))
        # Pools of one size are put side by side, so that one call multiplies them all.
        cells = np.flatnonzero(chosen[self.pool_of_cell])
        cells = cells[sorting(self.sizes[self.pool_of_cell[cells]])]
        rank = np.full(self.cells, len(cells))
        rank[cells] = np.arange(len(cells))
        order, counts = sorting(rank[self.cell]), np.bincount(self.cell)[cells]
        edges, origin = np.append(0, counts.cumsum()), common_origin([points])
        shift, untouched = origin - points.origin, order[edges[-1] :]
        left = np.concatenate([self.member[cells], untouched])
        result = replace(points.among(left, [np.empty(len(left)) for _ in shift]), origin=origin)
        for source, target, by in zip(points.columns, result.columns, shift, strict=True):
            target[len(cells) :] = source.take(untouched) - by
        for first, last in _batches(self.pool_of_cell[cells], edges, len(shift)):
            rows, starts = order[edges[first] : edges[last]], edges[first:last] - edges[first]
            weights = points.weights[rows]
            result.weights[first:last] = totals = np.add.reduceat(weights, starts)
            shares, roots = weights / totals.repeat(counts[first:last]), np.sqrt(weights)
            deviations = np.empty((len(shift), len(rows)))
            for source, target, by, own in zip(points.columns, result.columns, shift, deviations, strict=True):
                source.take(rows, out=own, mode="clip")
                own -= by
                target[first:last] = means = np.add.reduceat(own * shares, starts)
                own -= means.repeat(counts[first:last])
                own *= roots
            pools = self.pool_of_cell[cells[first:last]]
            self._add_products(store, deviations, pools[np.append(True, np.diff(pools) != 0)])
        return result, self.slots[self.pool[left]]

    def _add_products(self, store: Store, deviations: Floats, pools: Indices) -> None:
        height, sizes, start = len(deviations), self.sizes[pools], 0
        upper = np.flatnonzero(np.triu(np.ones((height, height), bool)))
        step = 1 + _PRODUCTS_AT_ONCE // height**2
        cuts = np.union1d(1 + np.flatnonzero(np.diff(sizes)), np.arange(0, len(pools), step)).tolist()
        for first, last in pairwise([*cuts, len(pools)]):
            end = start + (last - first) * int(sizes[first])
            each = deviations[:, start:end].reshape(height, last - first, -1).transpose(1, 0, 2)
            products = (each @ each.transpose(0, 2, 1)).reshape(last - first, -1)
            store.sums[self.slots[pools[first:last]]] += products.take(upper, axis=1)
            start = end


def _batches(pools: Indices, edges: Indices, height: int) -> Iterator[tuple[int, int]]:
    """Runs of cells that make whole pools, with a limited number of rows."""
    starts = np.flatnonzero(np.diff(pools, prepend=-1))
    batch = edges[starts] * height // _ENTRIES_AT_ONCE
    return pairwise([*starts[np.diff(batch, prepend=-1) > 0].tolist(), len(pools)])
