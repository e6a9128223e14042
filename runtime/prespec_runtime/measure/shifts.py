"""A class of drifted distributions, and a search for its member that moves the coefficient the most.

A member is `base` times the audited distribution, plus or less each flow: a given total of mass, spread over cells.
"""

from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.measure.law import Points

_ROUNDS = 25
_STEPS = np.array([1.0, 0.5, 0.25, 0.1, 0.03])


class Flow(NamedTuple):
    """Each point is in one cell, and takes a fixed `share` of that cell's mass. `caps` limit each cell."""

    sign: int
    total: float
    caps: Floats
    points: Points
    cell: Indices
    share: Floats

    def by_cell(self, values: Floats) -> Floats:
        return sums_by(self.cell, self.share * values)


class Shifts(NamedTuple):
    base: float
    flows: list[Flow]

    def _corner(self, direction: Floats, delta: Floats) -> Floats:
        """E Z(Zᵀ, e) under the member that moves δ the most along a direction, to first order."""
        sums = self.base * np.eye(len(delta), len(delta) + 1)
        for flow in self.flows:
            z, e = flow.points
            gains = flow.sign * flow.by_cell((z @ direction) * (e - z @ delta))
            weighted = z.T * (flow.sign * heaviest(gains, flow.caps, flow.total)[flow.cell] * flow.share)
            sums[:, :-1] += weighted @ z
            sums[:, -1] += weighted @ e
        return sums

    def attained(self, side: int) -> float:
        """The greatest side × δ[-1] that the Frank-Wolfe method finds, starting from no drift.

        The sums are linear in the masses, so a mixture of two members has that mixture of their sums.
        """
        size = self.flows[0].points.z.shape[1]
        best, delta, sums = 0.0, np.zeros(size), np.eye(size, size + 1)
        for done in range(_ROUNDS):
            corner = self._corner(side * np.linalg.inv(sums[:, :-1])[-1], delta)
            trials = sums + _STEPS[: None if done else 1, None, None] * (corner - sums)
            trials = trials[np.linalg.eigvalsh(trials[..., :-1])[:, 0] > 1e-9]
            deltas = np.linalg.solve(trials[..., :-1], trials[..., -1:])[..., 0]
            if (values := side * deltas[:, -1]).max(initial=0) <= best * (1 + 1e-9):
                break
            best, delta, sums = float(values.max()), deltas[values.argmax()], trials[values.argmax()]
        return best


def heaviest(gains: Floats, caps: Floats, total: float) -> Floats:
    """The total, put on the greatest gains as far as their caps allow."""
    order = np.argsort(-gains, kind="stable")
    mass = np.empty(len(gains))
    mass[order] = np.clip(total - (np.cumsum(caps[order]) - caps[order]), 0, caps[order])
    return mass


def top(gains: Floats, caps: Floats, total: float) -> float:
    return float(gains @ heaviest(gains, caps, total))
