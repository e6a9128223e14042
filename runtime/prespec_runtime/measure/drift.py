"""How far drift can move the estimand. docs/measure.md has the proofs."""

import math
from typing import Literal

import numpy as np

from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.measure.law import Boxes, Law, Points, Variable
from prespec_runtime.measure.shifts import Flow, Shifts, top
from prespec_runtime.results.measure import DriftBound

_MOST_CELLS = 64
_NEARLY_SHARP = 1.01


class TotalVariation:
    """A share ε of the mass is removed from the audited distribution, and put anywhere on the declared support."""

    def __init__(self, law: Law, variables: list[Variable]) -> None:
        self.law, self.boxes, self.is_mean = law, law.cover(variables), len(variables) == 1
        self.norm_constants = law.norm_constants(variables)

    def by_norms(self, epsilon: float) -> float:
        constant, gamma = self.norm_constants
        return 0.0 if not epsilon else constant * epsilon / (1 - gamma * epsilon) if gamma * epsilon < 1 else math.inf

    def by_sorting(self, epsilon: float) -> float:
        """The greater of the two sides."""
        return max(self.sides(epsilon)) * self.law.unit

    def bound(self, epsilon: float) -> DriftBound:
        law, shifts = self.law, moved_mass(self.law, self.boxes, epsilon)
        radius = self._radius(epsilon) if self.boxes.are_points else math.inf
        return _bound("tv", law, shifts, self.sides(epsilon), radius, epsilon, self.by_norms(epsilon))

    def _radius(self, epsilon: float) -> float:
        """A limit on ‖δ‖."""
        (z, e), (centre, radius, _, _), mass = self.law.points, self.boxes, self.law.mass
        lengths = np.linalg.norm(z, axis=1)
        if (floor := 1 - top(lengths**2, mass, epsilon)) <= 1e-9:
            return math.inf
        farthest = np.linalg.norm(np.abs(centre.z) + radius.z, axis=1) * (np.abs(centre.e) + radius.e)
        return (epsilon * float(farthest.max()) + top(lengths * np.abs(e), mass, epsilon)) / floor

    def sides(self, epsilon: float) -> tuple[float, float]:
        """Limits on −δ[-1] and δ[-1]."""
        radius = self._radius(epsilon)
        return self._side(epsilon, -1, radius), self._side(epsilon, 1, radius)

    def _side(self, epsilon: float, side: int, limit: float) -> float:
        (z, e), (centre, radius, _, _), mass = self.law.points, self.boxes, self.law.mass
        if self.is_mean:
            return epsilon * float((side * centre.e).max()) + top(-side * e, mass, epsilon)
        if not 0 < limit < math.inf:
            return limit
        zeta, reach = np.abs(centre.z[:, -1]), radius.z[:, -1]
        others = np.linalg.norm(np.abs(centre.z[:, :-1]) + radius.z[:, :-1], axis=1)
        gained = side * centre.z[:, -1] * centre.e + zeta * radius.e + reach * (np.abs(centre.e) + radius.e)
        gained, least_square = gained + (zeta + reach) * others * limit, np.maximum(zeta - reach, 0) ** 2
        lost = np.abs(z[:, -1]) * np.linalg.norm(z[:, :-1], axis=1) * limit - side * z[:, -1] * e

        def excess(t: float) -> float:
            return epsilon * float((gained - t * least_square).max()) + top(lost + t * z[:, -1] ** 2, mass, epsilon) - t

        # The excess is convex, so the chord from 0 to any point beyond its root crosses zero beyond the root too.
        start = excess(0.0)
        while (end := excess(limit)) < -1e-9 * start and start > 0:
            limit *= start / (start - end)
        return limit if start > 0 else 0.0


def moved_mass(law: Law, boxes: Boxes, epsilon: float) -> Shifts:
    added = _flow(1, epsilon, np.full(len(boxes.sample.e), epsilon), boxes.sample)
    return Shifts(1.0, [added, _flow(-1, epsilon, np.minimum(law.mass, epsilon), law.points)])


def scaled_mass(law: Law, covariates: list[int], gamma: float) -> Shifts:
    """Each value of the covariates has its mass multiplied by something in [1/Γ, Γ]."""
    cell = np.unique(law.rows[:, covariates], axis=0, return_inverse=True)[1].ravel()
    mass = sums_by(cell, law.mass)
    flow = Flow(1, 1 - 1 / gamma, mass * (gamma - 1 / gamma), law.points, cell, law.mass / mass[cell])
    return Shifts(1 / gamma, [flow])


def covariate_shift(law: Law, covariates: list[int], gamma: float) -> DriftBound:
    shifts, (z, e) = scaled_mass(law, covariates, gamma), law.points
    flow = shifts.flows[0]

    def greatest(values: Floats) -> float:
        means = flow.by_cell(values)
        return float(law.mass @ values) / gamma + top(means, flow.caps, flow.total)

    def longest(vectors: Floats) -> float:
        return math.hypot(*(max(greatest(values), greatest(-values)) for values in vectors.T))

    radius = gamma * longest(z * e[:, None])
    # The last normal equation, E ζ² δ[-1] = E ζe − E ζx̃ · δ[:-1], with each mean at its worst.
    spill, least = radius * longest(z[:, :-1] * z[:, -1:]), -greatest(-(z[:, -1] ** 2))
    down, up = (min(radius, (greatest(side * z[:, -1] * e) + spill) / least) for side in (-1, 1))
    return _bound("ratio", law, shifts, (down, up), radius)


def _flow(sign: int, total: float, caps: Floats, points: Points) -> Flow:
    return Flow(sign, total, caps, points, np.arange(len(caps)), np.ones(len(caps)))


def _bound(
    kind: Literal["tv", "ratio"],
    law: Law,
    shifts: Shifts,
    sides: tuple[float, float],
    radius: float,
    epsilon: float | None = None,
    norm_bound: float | None = None,
) -> DriftBound:
    """Add the values that are attained and, if there is a gap and the cells are few, close in on them."""
    attained = shifts.attained(-1), shifts.attained(1)
    method: Literal["sorting", "linear programmes"] = "sorting"
    open_gap = any(outer > _NEARLY_SHARP * inner + 1e-12 for outer, inner in zip(sides, attained, strict=True))
    if open_gap and 1e-12 < radius < math.inf and all(len(flow.caps) <= _MOST_CELLS for flow in shifts.flows):
        from prespec_runtime.measure.envelopes import sharpen

        sharper = sharpen(shifts, radius, attained)
        sides, method = (min(sides[0], sharper[0]), min(sides[1], sharper[1])), "linear programmes"
    (down, up), unit = (max(outer, inner) for outer, inner in zip(sides, attained, strict=True)), law.unit
    return DriftBound(
        kind, method, -down * unit, up * unit, -attained[0] * unit, attained[1] * unit, epsilon, norm_bound
    )
