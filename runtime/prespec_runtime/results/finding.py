"""What every kind of analysis reports."""

from typing import Literal

from msgspec import Struct

from prespec_compiler.plan import Declared

Grade = Literal["exact", "finite-sample", "asymptotic"]


class Dropped(Struct, frozen=True):
    keys: list[str]
    weight_share: float
    unknown_weights: int


class Assumption(Struct, frozen=True):
    statement: str
    meaning: str
    because: str | None


class Gap(Struct, frozen=True):
    """A subgroup that is not estimable."""

    reason: str
    rows: int
    dropped: int


class Scope(Struct, kw_only=True, tag_field="kind"):
    """The rows and the plan behind an analysis or a subgroup, whether or not it is estimable.

    The analysis gives the warnings, and any assumption that no statement makes; the executor fills in the others.
    """

    warnings: list[str] = []
    cohort: str = ""
    rows: int = 0
    dropped: int = 0
    dropped_rows: Dropped | None = None
    by: str | None = None
    not_estimable: dict[str, Gap] = {}
    """The subgroups that are missing from `groups`."""
    statements: tuple[Declared, ...] = ()
    assumptions: tuple[Assumption, ...] = ()
    unprotected: tuple[str, ...] = ()
    units: str | None = None
    rows_are: str | None = None


class Finding(Scope, kw_only=True):
    """What every analysis reports, for its whole cohort and for each subgroup that is estimable.

    The analysis gives the first two fields; the executor fills in the others.
    """

    grade: Grade
    half_width: float
    error_rate: float | None = None
    target: float | None = None
    target_met: bool | None = None


class Estimate(Struct, frozen=True):
    estimate: float
    se: float
    lower: float
    upper: float

    @staticmethod
    def around(estimate: float, se: float, critical: float) -> "Estimate":
        return Estimate(estimate, se, estimate - critical * se, estimate + critical * se)


class Interval(Struct, frozen=True):
    lower: float
    upper: float
