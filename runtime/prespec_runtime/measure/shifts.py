"""A class of drifted distributions, and a search for its member that moves the coefficient the most.

A member is `base` times the audited distribution, plus or less each flow: a given total of mass, spread over cells.
"""

from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.measure.law import Points

_ROUNDS = 25
_STEPS = (1.0, 0.5, 0.25, 0.1, 0.03)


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

    def change(self, masses: list[Floats]) -> tuple[Floats, Floats] | None:
        """δ and the matrix E ZZᵀ under one member, unless that is singular."""
        size = self.flows[0].points.z.shape[1]
        matrix, moment = self.base * np.eye(size), np.zeros(size)
        for flow, mass in zip(self.flows, masses, strict=True):
            weighted = flow.points.z.T * (flow.sign * mass[flow.cell] * flow.share)
            matrix, moment = matrix + weighted @ flow.points.z, moment + weighted @ flow.points.e
        return (
            (np.linalg.solve(matrix, moment).astype(np.float64), matrix)
            if np.linalg.eigvalsh(matrix)[0] > 1e-9
            else None
        )

    def attained(self, side: int) -> float:
        """The greatest side × δ[-1] that the Frank-Wolfe method finds, starting from no drift."""
        size = self.flows[0].points.z.shape[1]
        masses: list[Floats] | None = None
        best, delta, matrix = 0.0, np.zeros(size), np.eye(size)
        for _ in range(_ROUNDS):
            direction, corner = side * np.linalg.inv(matrix)[-1], []
            for flow in self.flows:
                gains = flow.sign * flow.by_cell((flow.points.z @ direction) * (flow.points.e - flow.points.z @ delta))
                corner.append(heaviest(gains, flow.caps, flow.total))
            trials = (
                [corner]
                if masses is None
                else [[old + step * (new - old) for old, new in zip(masses, corner, strict=True)] for step in _STEPS]
            )
            solved = [(trial, found) for trial in trials if (found := self.change(trial))]
            if not solved or (value := max(side * found[0][-1] for _, found in solved)) <= best * (1 + 1e-9):
                break
            masses, (delta, matrix) = max(solved, key=lambda entry: side * entry[1][0][-1])
            best = float(value)
        return best


def heaviest(gains: Floats, caps: Floats, total: float) -> Floats:
    """The total, put on the greatest gains as far as their caps allow."""
    order = np.argsort(-gains, kind="stable")
    mass = np.empty(len(gains))
    mass[order] = np.clip(total - (np.cumsum(caps[order]) - caps[order]), 0, caps[order])
    return mass


def top(gains: Floats, caps: Floats, total: float) -> float:
    return float(gains @ heaviest(gains, caps, total))
