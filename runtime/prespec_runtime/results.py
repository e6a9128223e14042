"""What a run finds, as results.json holds it. docs/results.md describes the keys."""

import math
from typing import Any, Literal

import msgspec
from msgspec import Struct

from prespec_compiler.plan import Claim, Declared, Study

Grade = Literal["exact", "finite-sample", "asymptotic"]
Verdict = Literal["supported", "refuted", "undecided"]


class InputFile(Struct, frozen=True):
    name: str
    file: str
    sha256: str
    values_sha256: str
    rows: int
    reading: str
    statements: tuple[Declared, ...] = ()


class Unmatched(Struct, frozen=True):
    """Rows of a joined table that no row of the cohort looked up."""

    table: str
    count: int
    keys: list[str]


class CohortSummary(Struct, frozen=True):
    table: str
    joins: tuple[str, ...]
    statements: tuple[Declared, ...]
    rows: int
    filtered: int
    unmatched: tuple[Unmatched, ...]


class Dropped(Struct, frozen=True):
    keys: list[str]
    weight_share: float
    unknown_weights: int


class Assumption(Struct, frozen=True):
    statement: str
    meaning: str
    because: str | None


class Finding(Struct, kw_only=True, tag_field="kind"):
    """What every analysis reports, for its whole cohort and for each subgroup.

    The analysis gives the first three fields; the executor fills in the others.
    """

    grade: Grade
    half_width: float
    warnings: list[str] = []
    cohort: str = ""
    rows: int = 0
    dropped: int = 0
    dropped_rows: Dropped | None = None
    error_rate: float | None = None
    target: float | None = None
    target_met: bool | None = None
    by: str | None = None
    statements: tuple[Declared, ...] = ()
    assumptions: tuple[Assumption, ...] = ()
    unprotected: tuple[str, ...] = ()
    units: str | None = None
    rows_are: str | None = None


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
    without_benchmark: int = 0
    largest_bias: float | None = None
    restrictions: list[str] = []
    groups: dict[str, "CompareFinding"] = {}


class Estimate(Struct, frozen=True):
    estimate: float
    se: float
    lower: float
    upper: float

    @staticmethod
    def around(estimate: float, se: float, critical: float) -> "Estimate":
        return Estimate(estimate, se, estimate - critical * se, estimate + critical * se)


class Inverted(Struct, frozen=True):
    """Two rays are the whole line less the open interval `gap`."""

    shape: Literal["interval", "ray", "two rays", "whole line"]
    lower: float
    upper: float
    gap: tuple[float, float] | None = None


class Interval(Struct, frozen=True):
    lower: float
    upper: float


class Influence(Struct, frozen=True):
    """`shift` is how the estimate moves without this block's residuals."""

    block: str
    shift: float
    leverage: float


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
    groups: dict[str, "EffectFinding"] = {}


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
    """How the half-width grows with the periods since the audit."""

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


class Leakage(Struct, frozen=True):
    cutoff: str
    audited_before: int


class MeasureFinding(Finding, kw_only=True, tag="measure"):
    """With no labels and unrestricted drift there is an interval, but no estimate."""

    estimand: str
    lower: float
    upper: float
    labels: int
    estimate: float | None = None
    se: float | None = None
    df: int | None = None
    at_audit: Interval | None = None
    tuning: float | None = None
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


AnyFinding = CompareFinding | EffectFinding | MeasureFinding


class ClaimResult(Struct, frozen=True):
    """`lower` and `upper` are the interval that the verdict was read from."""

    verdict: Verdict
    analysis: str
    claim: Claim
    lower: float
    upper: float
    breakdown: float | None = None
    exact_lower: str | None = None
    exact_upper: str | None = None
    rests_on: list[str] | None = None
    with_nuisance_error: Verdict | None = None


class Version(Struct, frozen=True):
    """The registration, or an amendment."""

    digest: str
    clock: str
    commit: str | None
    outcomes_present: bool
    reason: str
    changes: tuple[str, ...]
    signed: bool
    timestamped: bool


class Registration(Struct, frozen=True):
    status: Literal["unregistered", "locked", "amended"]
    blind: bool
    digest: str | None = None
    versions: list[Version] = []
    exploratory: list[str] = []
    later_claims: list[str] = []
    as_registered: dict[str, ClaimResult] | None = None


class Provenance(Struct, frozen=True):
    prespec: str
    spec_file: str
    spec_sha256: str
    plan_sha256: str
    spec_text: str | None = None
    """In the formatter's layout, without its comments or the folders of an absolute path."""


class Results(Struct, frozen=True):
    format: Literal["prespec-results/1"]
    study: Study
    registration: Registration
    claims: dict[str, ClaimResult]
    analyses: dict[str, AnyFinding]
    cohorts: dict[str, CohortSummary]
    inputs: list[InputFile]
    provenance: Provenance

    def to_json(self) -> bytes:
        return to_json(self)

    @staticmethod
    def from_json(data: bytes) -> "Results":
        return msgspec.json.decode(data, type=Results, strict=False)


def to_json(record: Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(_spell_infinities(msgspec.to_builtins(record))), indent=1) + b"\n"


def _spell_infinities(value: Any) -> Any:
    """JSON has no infinity, and msgspec would write null."""
    if isinstance(value, dict):
        return {key: _spell_infinities(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_infinities(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
