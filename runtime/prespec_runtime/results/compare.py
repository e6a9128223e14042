"""What a `compare` analysis finds."""

from typing import Literal

from msgspec import Struct

from prespec_runtime.results.finding import Finding


class Bounded(Struct, kw_only=True):
    """An interval. Over an exact box the ends are rounded outward, and are also given as fractions where they are met."""

    lower: float
    upper: float
    attained_lower: float | None = None
    attained_upper: float | None = None
    exact_lower: str | None = None
    exact_upper: str | None = None
    box_lower: float | None = None
    box_upper: float | None = None


class Scenario(Struct, frozen=True):
    """A summary of the effects that favour one model of a pair the most."""

    wins: bool
    mean_effect: float
    risks: dict[str, float]


class Model(Bounded, kw_only=True):
    loss: float | None = None
    risk: float | None = None
    regret: float
    attained_regret: float | None = None


class Pair(Bounded, kw_only=True):
    """The first model's risk less the second's."""

    estimate: float | None = None
    better: str | None
    breakdown: float | None
    breakdown_multiple: float | None = None
    radius: float | None = None
    paper_radius: float | None = None
    bias_allowance: float | None = None
    rests_on: list[str] | None = None
    witnesses: dict[str, Scenario] | None = None


class CompareFinding(Finding, kw_only=True, tag="compare"):
    models: dict[str, Model]
    pairs: dict[str, dict[str, Pair]]
    best_set: list[str]
    minimax: list[str]
    selected: str | None = None
    paper_regret: float | None = None
    method: Literal["exact", "union", "simulated", "bonferroni", "banerjee"]
    critical_value: float | None = None
    noiseless: bool = False
    """Whether noise was declared, and is zero on every row."""
    without_benchmark: int = 0
    largest_bias: float | None = None
    restrictions: list[str] = []
    groups: dict[str, "CompareFinding"] = {}
