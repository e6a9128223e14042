"""Sharper drift bounds for a few cells, by linear programmes.

The normal equations under drift are linear but for the products of a cell's mass and δ. McCormick's inequalities hold
each product to the box that δ is in. The box is tightened and then bisected, and the bound is valid whenever that stops.
"""

import heapq
from typing import Any

import highspy
import numpy as np

from prespec_runtime.arrays import Floats
from prespec_runtime.measure.shifts import Shifts

_TIGHTENINGS, _SPLITS, _CLOSE_ENOUGH = 4, 12, 0.01
_PAD = 1e-6
"""Every value from the solver is moved outward by this share of the first box, for its tolerances."""


def sharpen(shifts: Shifts, radius: float, attained: tuple[float, float]) -> tuple[float, float]:
    """Upper bounds on −δ[-1] and δ[-1], given that ‖δ‖ is at most `radius`."""
    size = shifts.flows[0].points.z.shape[1]
    box, goals = np.array([[-1.0] * size, [1.0] * size]), np.array(attained) / radius * (1 + _CLOSE_ENOUGH) + 2 * _PAD
    for _ in range(_TIGHTENINGS):
        programme = _Programme(shifts, radius, box)
        box = np.array([[side * programme.greatest(at, side) for at in range(size)] for side in (-1, 1)])
        if (np.abs(box[:, -1]) <= goals).all():
            break
    ends = (_bisected(shifts, radius, box, side, goal) * radius for side, goal in zip((-1, 1), goals, strict=True))
    return next(ends), next(ends)


def _bisected(shifts: Shifts, radius: float, box: Floats, side: int, goal: float) -> float:
    queue = [(-side * box[int(side > 0), -1], 0, box)]
    for split in range(_SPLITS):
        if -queue[0][0] <= goal:
            break
        bound, _, whole = heapq.heappop(queue)
        widest = int(np.argmax(whole[1] - whole[0]))
        for end in (0, 1):
            half = whole.copy()
            half[end, widest] = whole[:, widest].mean()
            value = min(-bound, _Programme(shifts, radius, half).greatest(len(half[0]) - 1, side))
            heapq.heappush(queue, (-value, 2 * split + end + 1, half))
    return max(0.0, float(-queue[0][0]))


class _Programme:
    """The columns are δ / radius; and for each flow, each cell's share of it, and those shares times δ / radius."""

    def __init__(self, shifts: Shifts, radius: float, box: Floats) -> None:
        self.highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        self.highs.setOptionValue("output_flag", False)
        self.highs.setOptionValue("presolve", "off")
        self.box, size = box, box.shape[1]
        self.highs.addVars(size, box[0], box[1])
        delta = np.arange(size)
        columns, entries = [np.tile(delta, (size, 1))], [-shifts.base * np.eye(size)]
        for flow in shifts.flows:
            cells, first, caps = len(flow.caps), self.highs.getNumCol(), np.minimum(flow.caps / flow.total, 1)
            share, products = first + np.arange(cells), first + cells + np.arange(cells * size).reshape(cells, size)
            self.highs.addVars(cells, np.zeros(cells), caps)
            self.highs.addVars(products.size, np.full(products.size, -1.0 - _PAD), np.full(products.size, 1.0 + _PAD))
            self._rows(share[None], np.ones((1, cells)), 1, 1)
            self._rows(np.column_stack([products.T, delta]), np.tile([*[1] * cells, -1], (size, 1)), 0, 0)
            triples = np.stack(np.broadcast_arrays(products, share[:, None], delta), axis=-1).reshape(-1, 3)
            for mass, end, sign in (
                (0 * caps, box[0], 1),
                (caps, box[1], 1),
                (0 * caps, box[1], -1),
                (caps, box[0], -1),
            ):
                # sign × (share − mass)(δ − end) ≥ 0
                at_mass, at_end = (values.ravel() for values in np.broadcast_arrays(mass[:, None], end))
                self._rows(
                    triples,
                    sign * np.column_stack([np.ones(len(triples)), -at_end, -at_mass]),
                    -sign * at_mass * at_end,
                    np.inf,
                )
            z, scale = flow.points.z.T, flow.sign * flow.total
            moments = np.array([flow.by_cell(row * flow.points.e) for row in z]) / radius
            matrices = (
                np.array([[flow.by_cell(row * other) for other in z] for row in z]).transpose(0, 2, 1).reshape(size, -1)
            )
            columns.append(np.tile([*share, *products.ravel()], (size, 1)))
            entries.append(scale * np.hstack([moments, -matrices]))
        self._rows(np.hstack(columns), np.hstack(entries), 0, 0)

    def _rows(self, columns: Any, entries: Any, floor: Any, ceiling: Any) -> None:
        count, width = columns.shape
        sides = (np.full(count, side, dtype=np.float64) for side in (floor, ceiling))
        first = (width * np.arange(count)).astype(np.int32)
        self.highs.addRows(
            count, *sides, columns.size, first, columns.ravel().astype(np.int32), entries.ravel().astype(np.float64)
        )

    def greatest(self, at: int, side: int) -> float:
        """Of side × δ[at]: minus infinity if the box holds no solution, and the box's own end if the solver fails."""
        size, own = self.box.shape[1], side * float(self.box[int(side > 0), at])
        self.highs.changeColsCost(size, np.arange(size, dtype=np.int32), -side * np.eye(size)[at])
        self.highs.run()
        status = self.highs.getModelStatus()
        if status == highspy.HighsModelStatus.kInfeasible and not (self.box[0] <= 0).all() & (self.box[1] >= 0).all():
            return -np.inf
        return min(own, _PAD - self.highs.getObjectiveValue()) if status == highspy.HighsModelStatus.kOptimal else own
