"""Read winners, claims and breakdown values from the table of upper ends, in floats or in exact numbers."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from gmpy2 import mpq

from prespec_compiler.plan import Claim
from prespec_runtime.arrays import Array
from prespec_runtime.claims import decide
from prespec_runtime.exact import rounded_down, rounded_up
from prespec_runtime.results.study import ClaimResult


@dataclass(frozen=True)
class Standings:
    analysis: str
    names: list[str]
    upper: Array
    """At [k, l], the upper end of R_k − R_l, with the declared bias."""
    unbiased: Array | None
    """The same with no bias; None where no breakdown value is defined."""
    exposure: Array

    def interval(self, k: int, rival: int) -> tuple[Any, Any]:
        return 0 - self.upper[rival, k], self.upper[k, rival]

    def better(self, k: int, rival: int) -> str | None:
        return self.names[k] if self.upper[k, rival] < 0 else self.names[rival] if self.upper[rival, k] < 0 else None

    def breakdown(self, k: int, rival: int) -> float | None:
        """The bias in every benchmark up to which the pair has a winner."""
        if self.unbiased is None:
            return None
        lead = self.lead(k, rival)
        return self._room(*lead, 0) if lead else 0.0

    def lead(self, k: int, rival: int) -> tuple[int, int] | None:
        """The winner and the loser with no bias, unless a one-sided bias makes the other model win."""
        assert self.unbiased is not None
        orders = (k, rival), (rival, k)
        return next(((a, b) for a, b in orders if self.unbiased[a, b] < 0 <= self.upper[b, a]), None)

    def _read(self, claim: Claim) -> tuple[int, list[int], Any, Any]:
        """The claim's model and rivals, and the interval for its risk less that of the best of them."""
        k, *named = map(self.names.index, claim.subjects)
        rivals = named or [rival for rival in range(len(self.names)) if rival != k]
        lower, upper = (max(ends) for ends in zip(*(self.interval(k, rival) for rival in rivals), strict=True))
        return k, rivals, lower, upper

    def deciding_ends(self, claim: Claim) -> list[tuple[int, int]]:
        """The entries of the table that the verdict needs."""
        k, rivals, lower, upper = self._read(claim)
        floor, ceiling = decide(claim, lower, upper)[1]
        strongest = min(rivals, key=lambda rival: self.upper[rival, k])
        return [(strongest, k)] * (floor is not None) + [(k, rival) for rival in rivals] * (ceiling is not None)

    def judge(self, claim: Claim) -> ClaimResult:
        k, rivals, lower, upper = self._read(claim)
        verdict, (floor, ceiling) = decide(claim, lower, upper)
        rooms = []
        if self.unbiased is not None and floor is not None:
            rooms.append(max(self._room(rival, k, -floor) for rival in rivals))
        if self.unbiased is not None and ceiling is not None:
            rooms.append(min(self._room(k, rival, ceiling) for rival in rivals))
        breakdown = min(rooms, default=None)
        if not isinstance(lower, mpq):
            return ClaimResult(verdict, self.analysis, claim, float(lower), float(upper), breakdown)
        ends = rounded_down(lower), rounded_up(upper)
        return ClaimResult(verdict, self.analysis, claim, *ends, breakdown, str(lower), str(upper))

    def _room(self, k: int, rival: int, limit: Fraction | int) -> float:
        """The bias at which the upper end of R_k − R_rival reaches the limit."""
        assert self.unbiased is not None
        slack, exposure = limit - self.unbiased[k, rival], self.exposure[k, rival]
        return float(min(max(slack / exposure, 0), 1e300)) if exposure else math.inf if slack >= 0 else 0.0
