"""What can be known of a study before its outcomes exist."""

from typing import Literal

from msgspec import Struct

from prespec_compiler.plan import Study
from prespec_runtime.results.measure import AuditPlan

Status = Literal["met", "missed", "cannot be met", "unknown"]


class Size(Struct, frozen=True):
    """`needed` is the fewest that meet the target, if they are like the planned ones."""

    of: Literal["unit", "cluster", "block", "label"]
    planned: int | None
    needed: int | None


class Prospect(Struct, kw_only=True):
    kind: str = ""
    rows: int | None = None
    half_width: float | None = None
    simulation_error: float | None = None
    """The standard error of `half_width`, where that is a mean over made-up outcomes."""
    floor: float | None = None
    """The half-width that remains however many units, blocks or labels are added."""
    target: float | None = None
    target_met: bool | None = None
    status: Status = "unknown"
    reason: str | None = None
    """What sets the floor."""
    size: Size | None = None
    audit_plan: AuditPlan | None = None
    notes: list[str] = []
    error: str | None = None
    """The fault that stopped this analysis, as the command line prints it."""
    groups: dict[str, "Prospect"] = {}


class Prospects(Struct, frozen=True):
    format: Literal["prespec-prospects/1"]
    study: Study
    analyses: dict[str, Prospect]
