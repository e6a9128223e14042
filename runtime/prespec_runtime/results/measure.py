"""What a `measure` analysis finds."""

from typing import Literal

from msgspec import Struct

from prespec_runtime.results.finding import Estimate, Finding, Interval


class DriftBound(Struct, frozen=True):
    """The change in the estimand is within [lower, upper], and some allowed drift makes it each attained value."""

    kind: Literal["tv", "ratio", "unrestricted"]
    method: Literal["sorting", "linear programmes", "closed form", "convex programme"]
    lower: float
    upper: float
    attained_lower: float | None = None
    attained_upper: float | None = None
    epsilon: float | None = None
    norm_bound: float | None = None
    mean_age: float | None = None
    """Under a rate of drift: in periods before the latest document. None if the documents have no times."""


class Schedule(Struct, frozen=True):
    every: int | float
    labels: int | float
    cost_rate: float


class AuditPlan(Struct, frozen=True):
    """The cheapest plan in whole numbers or, if there is none, the `reason`."""

    status: Literal["feasible", "infeasible"]
    reason: str | None
    every: int | None
    labels: int | None
    cost_rate: float | None
    period: str
    closed_form: Schedule
    with_norm_bound: Schedule | None
    cost_by_target: list[tuple[float, float]]


class Ageing(Struct, frozen=True):
    """How the half-width grows with the periods since the latest document."""

    period: str
    half_widths: list[tuple[float, float]]
    lapses_after: float | None
    lapses_on: str | None


class Agreement(Struct, frozen=True):
    """On the audited rows. `counts` has (model's label, human label, rows), if both take few values."""

    share: float
    correlation: float | None
    counts: list[tuple[float, float, int]]


class Monitor(Struct, frozen=True):
    baseline: int
    monitored: int
    limit: float | None
    evidence: float | None
    threshold: float
    alarm: bool
    alarm_at: str | None


class Rescaling(Struct, frozen=True):
    """The line that puts the model's label on the people's scale."""

    intercept: float
    slope: float


class Leakage(Struct, frozen=True):
    cutoff: str
    audited_before: int


class MeasureFinding(Finding, kw_only=True, tag="measure"):
    """Under unrestricted drift there is an interval, but no estimate."""

    estimand: str
    lower: float
    upper: float
    labels: int
    estimate: float | None = None
    se: float | None = None
    df: int | None = None
    at_audit: Interval | None = None
    tuning: float | None = None
    calibration: Rescaling | None = None
    labels_only: Estimate | None = None
    untuned: Estimate | None = None
    machine_only: Estimate | None = None
    labels_worth: float | None = None
    agreement: Agreement | None = None
    drift: DriftBound | None = None
    ageing: Ageing | None = None
    audit_plan: AuditPlan | None = None
    monitor: Monitor | None = None
    leakage: Leakage | None = None
    groups: dict[str, "MeasureFinding"] = {}

    @property
    def has_only_bounds(self) -> bool:
        """Under unrestricted drift. Results of version 0.2 hold an old audit's estimate there, which is not to be used."""
        return self.drift is not None and self.drift.kind == "unrestricted"
