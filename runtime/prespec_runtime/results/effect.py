"""What an `effect` analysis finds."""

from typing import Literal

from msgspec import Struct

from prespec_runtime.results.finding import Estimate, Finding, Interval


class Inverted(Struct, frozen=True):
    """Two rays are the whole line less the open interval `gap`."""

    shape: Literal["interval", "ray", "two rays", "whole line"]
    lower: float
    upper: float
    gap: tuple[float, float] | None = None


class Influence(Struct, frozen=True):
    """`shift` is how one repeat's estimate moves without this block's residuals, with all predictions kept."""

    block: str
    shift: float
    leverage: float
    refitted: float | None = None
    """How it moves when the learner is also fitted without the block, with the same folds and penalties."""


class EffectFinding(Finding, kw_only=True, tag="effect"):
    estimate: float
    se: float
    df: float
    lower: float
    upper: float
    normal: Estimate
    inverted: Inverted
    sensitivity: Interval | None
    pooled: Estimate | None
    repeats: list[Estimate]
    spread: float
    inflation: float
    blocks: int
    effective_blocks: float
    leverage_blocks: float
    largest_weight: float
    largest_leverage: float
    residual_variance: float
    treatment_r2: float
    outcome_r2: float
    error_floor: float
    paper_error_floor: float
    influence: list[Influence]
    binned_residuals: list[tuple[float, float]]
    redundant: list[str]
    outcome: str
    treatment: str
    learner: str
    drift: str
    environment: str | None
    folds: int
    plotted_rows: int | None = None
    """How many rows were drawn for `binned_residuals`, unless it has them all."""
    cr3: Estimate | None = None
    """The interval without the correction for cross-fitting. Results of the first release lack it and `cr3_df`."""
    cr3_df: float | None = None
    groups: dict[str, "EffectFinding"] = {}
