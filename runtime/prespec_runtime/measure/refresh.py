"""The cheapest plan of repeated audits that keeps the half-width within its target on every date.

With n labels from N rows, t periods old, the half-width is z √((σ0² − σ1²)/N + σ1²/n) + B(rate × t).
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from prespec_runtime.results.measure import AuditPlan, Schedule

FEWEST_LABELS = 30
"""The interval was tested from this many labels up."""


@dataclass(frozen=True)
class Refresh:
    target: float
    z: float
    rate: float
    label_cost: float
    audit_cost: float
    corpus_variance: float
    """σ0²."""
    label_variance: float
    """σ1²."""
    rows: float
    drift: Callable[[float], float]
    noise: Callable[[int], float] | None = None
    """The first term with the corrections for few labels, where an audit shows them."""

    @property
    def floor(self) -> float:
        return (self.corpus_variance - self.label_variance) / self.rows

    def labels(self, every: int) -> float:
        """The fewest labels with which an audit lasts this long; infinity if none are enough."""
        left = self.target - self.drift(min(1.0, self.rate * every))
        if left <= 0 or (room := (left / self.z) ** 2 - self.floor) <= 0:
            return math.inf
        needed = max(min(FEWEST_LABELS, self.rows), math.ceil(self.label_variance / room - 1e-9))
        if (noise := self.noise) and needed <= self.rows:
            needed += bisect_left(
                range(int(needed), int(self.rows) + 1), True, key=lambda labels: noise(labels) <= left
            )
        return needed if needed <= self.rows else math.inf

    def cheapest(self) -> Schedule | None:
        """By branch and bound: a range of periods costs at least its first audit over its last period."""

        def cost(first: int, last: int) -> float:
            return (self.audit_cost + self.label_cost * self.labels(first)) / last

        longest = math.ceil(1 / self.rate)
        queue = [(cost(1, longest), 1, longest)]
        while (entry := heapq.heappop(queue))[0] < math.inf:
            bound, first, last = entry
            if first == last:
                return Schedule(first, int(self.labels(first)), bound)
            middle = (first + last) // 2
            heapq.heappush(queue, (cost(first, middle), first, middle))
            heapq.heappush(queue, (cost(middle + 1, last), middle + 1, last))
            if len(queue) > 3000:  # The optimum is flat: the best of these is within a part in a thousand.
                first = min(queue, key=lambda entry: cost(entry[1], entry[1]))[1]
                return Schedule(first, int(self.labels(first)), cost(first, first))
        return None

    def closed_form(self, constant: float) -> Schedule:
        """In real numbers, for a bound of `constant` × ε, with no fixed cost and an endless corpus."""
        every, labels = (
            self.target / (3 * constant * self.rate),
            9 * self.z**2 * self.label_variance / (4 * self.target**2),
        )
        return Schedule(every, labels, self.label_cost * labels / every if every else math.inf)

    def why_infeasible(self) -> str:
        if (drift := self.drift(self.rate)) >= self.target:
            return f"Drift in one period alone can move the estimate by {drift:.3g}, which is the whole target or more."
        best = drift + (
            self.noise(int(self.rows)) if self.noise else self.z * math.sqrt(self.corpus_variance / self.rows)
        )
        return f"Even with all {self.rows:,.0f} rows labelled in every period, the half-width would be {best:.3g}."


def audit_plan(refresh: Refresh, period: str, constant: float, by_norms: Callable[[float], float] | None) -> AuditPlan:
    refresh = replace(refresh, drift=cache(refresh.drift))
    best = refresh.cheapest()
    targets = [refresh.target * 2 ** (step / 4) for step in range(-3, 5)]
    costs = [(target, found.cost_rate) for target in targets if (found := replace(refresh, target=target).cheapest())]
    return AuditPlan(
        status="feasible" if best else "infeasible",
        reason=None if best else refresh.why_infeasible(),
        every=int(best.every) if best else None,
        labels=int(best.labels) if best else None,
        cost_rate=best.cost_rate if best else None,
        period=period,
        closed_form=refresh.closed_form(constant),
        with_norm_bound=replace(refresh, drift=by_norms).cheapest() if by_norms else None,
        cost_by_target=costs,
    )
