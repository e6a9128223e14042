"""What a rehearsal finds. docs/rehearsal.md describes the keys."""

from typing import Literal

from msgspec import Struct

from prespec_compiler.diagnostics import Diagnostic
from prespec_compiler.plan import Study
from prespec_runtime.results.study import to_json


class Share(Struct, frozen=True):
    """A share of the draws, with its simulation error: a standard error, and Wilson's 95% interval."""

    share: float
    se: float
    lower: float
    upper: float


class Median(Struct, frozen=True):
    """The median over the draws, and a 95% interval for it from their order statistics."""

    median: float
    lower: float
    upper: float


class Performance(Struct, frozen=True):
    """Of the whole cohort or one subgroup. A draw without an interval misses the target, and has no coverage or width."""

    rows: int
    nominal: float
    coverage: Share
    half_width: Median
    target_met: Share | None
    not_estimable: Share


class Power(Struct, frozen=True):
    """Shares of all the draws. `true` is how often the claim holds of the simulated truth."""

    statement: str
    supported: Share
    refuted: Share
    undecided: Share
    not_estimable: Share
    true: Share


class Rehearsed(Struct, frozen=True):
    """`simulation` says how the outcomes were drawn, and `refusals` counts the draws that each error stopped."""

    kind: str
    simulation: list[str]
    covers: str
    target: float | None
    overall: Performance
    groups: dict[str, Performance]
    claims: dict[str, Power]
    refused: Share
    refusals: dict[str, int]
    not_estimable: dict[str, str]
    """The subgroups that had no interval in any draw, and so are missing from `groups`, each with the reason."""


class Rehearsal(Struct, frozen=True):
    """`pilots` has the file that stood in for each table, and `skipped` the reasons why an analysis was not rehearsed."""

    format: Literal["prespec-rehearsal/1"]
    study: Study
    simulated: Literal[True]
    runs: int
    pilots: dict[str, str]
    analyses: dict[str, Rehearsed]
    skipped: dict[str, tuple[Diagnostic, ...]]

    def to_json(self) -> bytes:
        return to_json(self)
