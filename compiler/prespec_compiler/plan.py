"""The plan: the calls that the runtime makes, with every default resolved.

It holds the meaning and the prose of a spec, and none of its layout, comments or order. Exact numbers are strings.
A field that is added has a default and is omitted at it, so that the digests in earlier locks still hold.
"""

import hashlib
import re
from typing import Literal

import msgspec
import rfc8785
from msgspec import UNSET, Struct, UnsetType

from prespec_compiler.terms import Term

MAX_FOLDS = 1000
MAX_SKIPPED = 1000
ColumnType = Literal["number", "percent", "flag", "category", "date"]
Learner = Literal["ols", "ridge", "lasso", "forest", "boosting"]
Pair = tuple[Term, Term]


class Declared(Struct, frozen=True):
    """A statement in its canonical spelling, with the authors' reason."""

    form: str
    text: str
    because: str | None


class Study(Struct, frozen=True, omit_defaults=True):
    title: str
    authors: tuple[str, ...]
    question: str | None
    notes: tuple[tuple[str, str], ...]
    confidence: str
    jointly: bool
    seed: int
    statements: tuple[Declared, ...]
    labels: tuple[tuple[str, str], ...] = ()


class Call(Struct, frozen=True, tag_field="call"):
    name: str
    statements: tuple[Declared, ...]


class ColumnSpec(Struct, frozen=True, omit_defaults=True):
    """A declared column or, with a pattern, a named group of them."""

    name: str
    type: ColumnType
    frozen: bool
    range: tuple[str, str] | None = None
    levels: tuple[str, ...] | None = None
    pattern: str | None = None

    def matches(self, column: str) -> bool:
        """Whether the group takes this column: `*` stands for any text, `?` for one character, in either case."""
        if self.pattern is None:
            return False
        first, *rest = (re.escape(part).replace(r"\?", ".") for part in self.pattern.split("*"))
        middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
        return bool(re.fullmatch(first + middle + (f".*{rest[-1]}" if rest else ""), column, re.IGNORECASE | re.DOTALL))


class Spread(Struct, frozen=True):
    value: str
    by: str


class Conventions(Struct, frozen=True, omit_defaults=True):
    """Which of a file's rows and cells are not data: `blank`, `skip`, `ends at gap` and `keep all rows`."""

    blanks: tuple[str, ...] = ()
    skip: int = 0
    ends_at_gap: bool = False
    keep_all_rows: bool = False


NO_CONVENTIONS = Conventions()


class ReadTable(Call, frozen=True, tag="read_table"):
    path: str
    key: tuple[str, ...]
    columns: tuple[ColumnSpec, ...]
    spread: Spread | None
    decimal: str | None
    encoding: str
    sheet: str | None = None
    dates: Literal["day first", "month first"] | None = None
    declared_conventions: Conventions | UnsetType = UNSET
    """Unset, and so left out of the plan's digest, unless the block declares one."""

    @property
    def conventions(self) -> Conventions:
        return self.declared_conventions or NO_CONVENTIONS

    @property
    def has_frozen(self) -> bool:
        """Keys alone do not count: they are frozen with the other frozen columns."""
        return any(column.frozen and column.name not in self.key for column in self.columns)


class Let(Struct, frozen=True):
    name: str
    value: Term


class BuildCohort(Call, frozen=True, tag="build_cohort"):
    """`lets` are in an order in which each needs only earlier ones."""

    table: str
    joins: tuple[str, ...]
    lets: tuple[Let, ...]
    filters: tuple[Term, ...]
    weights: Term
    drop_missing: bool


class Claim(Struct, frozen=True):
    name: str
    relation: Literal["beats", "matches", "best", "above", "below", "within"]
    subjects: tuple[str, ...]
    numbers: tuple[str, ...]
    group: str | None
    statement: Declared


class Analysis(Call, frozen=True, kw_only=True, omit_defaults=True):
    cohort: str
    by: str | None
    target: str | None
    claims: tuple[Claim, ...]
    unprotected: tuple[str, ...]
    """Design columns that are not frozen."""
    planning: tuple[Let, ...]
    units: str | None = None
    rows_are: str | None = None

    @property
    def uses_error_rate(self) -> bool:
        return True

    @property
    def answer(self) -> tuple[Term, ...]:
        """What the design must not depend on."""
        raise NotImplementedError


class Noise(Struct, frozen=True):
    """`scales` has one term for a benchmark and two for the ends of a box."""

    kind: Literal["gaussian", "estimated", "subgaussian"]
    scales: tuple[Term, ...]
    df: Term | None
    variance: Term | None


class Dependence(Struct, frozen=True):
    """`argument` is the cluster column, the greatest correlation, or the matrix's file."""

    kind: Literal["independent", "clusters", "shock", "correlation", "arbitrary"]
    argument: str | None


class Share(Struct, frozen=True):
    """`outside` times one of: each unit's own tau; the tau of the unit with this key; the sum or mean of `inside` times tau."""

    of: Literal["own", "unit", "sum", "mean"]
    outside: Term
    inside: Term
    key: str | None = None


class Linear(Struct, frozen=True, tag="linear", tag_field="shape"):
    shares: tuple[Share, ...]
    low: Term | None
    high: Term | None


class Budget(Struct, frozen=True, tag="budget", tag_field="shape"):
    """The share, with φ(slope * tau + offset) in place of tau, is at most `high`. For a count, φ is 1 except at 0."""

    phi: Literal["abs", "square", "count"]
    share: Share
    slope: Term
    offset: Term
    high: Term


class Ordering(Struct, frozen=True, tag="ordering", tag_field="shape"):
    by: Term
    increasing: bool


class Smoothness(Struct, frozen=True, tag="smoothness", tag_field="shape"):
    by: Term
    rate: str


Shape = Linear | Budget | Ordering | Smoothness


class Restriction(Struct, frozen=True):
    """Every shape holds in each group of the rows that `where` selects."""

    name: str
    shapes: tuple[Shape, ...]
    per: str | None
    where: Term | None


class Compare(Analysis, frozen=True, tag="compare"):
    """A forecast that is a group of columns stands for each of them."""

    forecasts: tuple[Let, ...]
    benchmark: Term | None
    box: Pair | None
    noise: Noise | None
    dependence: Dependence | None
    bias: Pair | None
    missing_benchmark: Pair | None
    restrictions: tuple[Restriction, ...]

    @property
    def uses_error_rate(self) -> bool:
        return self.noise is not None

    @property
    def answer(self) -> tuple[Term, ...]:
        return self.box or tuple(filter(None, [self.benchmark]))


class Effect(Analysis, frozen=True, tag="effect"):
    """`folds` is their number, or the column whose levels they are."""

    outcome: Term
    treatment: Term
    controls: tuple[Term, ...]
    block: str
    block_weights: Term | None
    absorb: tuple[str, ...]
    drift: Literal["none", "additive", "arbitrary"]
    environment: str | None
    learner: Learner
    folds: int | str
    repeats: int
    nuisance_error: tuple[str, str] | None
    trends: tuple[str, ...]
    """Controls that are numeric keys."""

    @property
    def answer(self) -> tuple[Term, ...]:
        return (self.outcome,)


class Support(Struct, frozen=True):
    """The values that a variable can take: its two ends alone, all between them, or the levels of a category."""

    of: Term
    ends: tuple[str, str] | None
    two_valued: bool = False
    levels: tuple[str, ...] | None = None


class Drift(Struct, frozen=True):
    """`size` is ε, Γ or κ. With a rate, ε is the rate times the number of periods."""

    kind: Literal["none", "tv", "ratio", "unrestricted"]
    size: str = "0"
    rate: str | None = None
    period: str | None = None


class Measure(Analysis, frozen=True, tag="measure"):
    """With no regressor the estimate is a mean. `LABEL` is one of the outcome, the regressor and the controls."""

    machine: Term
    raters: tuple[Term, ...]
    adjudicate: Literal["majority", "mean"] | None
    probability: Term | None
    sample_size: int | None
    audited: Term | None
    outcome: Term
    regressor: Term | None
    controls: tuple[Term, ...]
    logistic: bool
    cluster: str | None
    cutoff: tuple[str, str] | None
    """The date and the column."""
    drift: Drift
    supports: tuple[Support, ...]
    costs: tuple[str, str] | None
    """For each label, and for each audit."""
    monitor: tuple[str, int] | None
    """The column, and the size of the baseline."""

    @property
    def answer(self) -> tuple[Term, ...]:
        return self.raters


AnyAnalysis = Compare | Effect | Measure


class Plan(Struct, frozen=True):
    format: Literal["prespec-plan/1"]
    study: Study
    calls: tuple[ReadTable | BuildCohort | AnyAnalysis, ...]

    @property
    def tables(self) -> list[ReadTable]:
        return [call for call in self.calls if isinstance(call, ReadTable)]

    @property
    def columns(self) -> list[ColumnSpec]:
        return [spec for table in self.tables for spec in table.columns]

    @property
    def cohorts(self) -> list[BuildCohort]:
        return [call for call in self.calls if isinstance(call, BuildCohort)]

    @property
    def analyses(self) -> list[AnyAnalysis]:
        return [call for call in self.calls if isinstance(call, Analysis)]

    @property
    def matrices(self) -> list[str]:
        """The files of correlations."""
        declared = [call.dependence for call in self.calls if isinstance(call, Compare) and call.dependence]
        return sorted({str(one.argument) for one in declared if one.kind == "correlation"})

    def canonical_json(self) -> bytes:
        """RFC 8785."""
        return rfc8785.dumps(msgspec.to_builtins(self))

    def digest(self) -> str:
        return hashlib.sha256(self.canonical_json()).hexdigest()
