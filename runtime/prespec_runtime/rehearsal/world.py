"""What the simulator of each kind of analysis provides."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from prespec_compiler.plan import Analysis, Claim
from prespec_compiler.terms import Column
from prespec_runtime.arrays import Floats


class Truth(Protocol):
    def is_covered(self, finding: Any) -> bool: ...

    def value(self, claim: Claim) -> float:
        """The true value of the quantity that the claim is about."""


@dataclass(frozen=True)
class Estimand:
    """The truth of an analysis that estimates one number."""

    number: float

    def is_covered(self, finding: Any) -> bool:
        return bool(finding.lower <= self.number <= finding.upper)

    def value(self, claim: Claim) -> float:
        return self.number


class Draw(NamedTuple):
    """The simulated columns on the chosen rows, and the truth in the whole cohort (None) and in each subgroup."""

    columns: dict[Column, Floats]
    truths: dict[str | None, Truth]


class World(Protocol):
    @property
    def call(self) -> Analysis:
        """The study's own call, with simulated columns in the place of its outcomes."""

    @property
    def covers(self) -> str:
        """What the intervals should cover, in words."""

    def draw(self, random: np.random.Generator) -> Draw: ...
