"""The results of a whole study: its claims, analyses, inputs and registration."""

import math
from typing import Any, Literal

import msgspec
from msgspec import Struct

from prespec_compiler.plan import Claim, Declared, Study
from prespec_runtime.results.cautions import Caution
from prespec_runtime.results.compare import CompareFinding
from prespec_runtime.results.effect import EffectFinding
from prespec_runtime.results.finding import Scope
from prespec_runtime.results.measure import MeasureFinding

Verdict = Literal["supported", "refuted", "undecided", "not estimable"]
AnyFinding = CompareFinding | EffectFinding | MeasureFinding


class NotEstimable(Scope, kw_only=True, tag="not estimable"):
    """An analysis whose overall result the data cannot support. Some of its subgroups may have results all the same."""

    planned: str
    """The kind of analysis: `compare`, `effect` or `measure`."""
    reason: str
    groups: dict[str, AnyFinding] = {}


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


class ClaimResult(Struct, frozen=True):
    """`lower` and `upper` are the interval that the verdict was read from: the whole line, if it is not estimable."""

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
    reason: str | None = None
    """Why the claim is not estimable, if it is not."""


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
    cautions: list[Caution] | None = None
    """None in results from before version 0.3."""


class Provenance(Struct, frozen=True):
    prespec: str
    spec_file: str
    spec_sha256: str
    plan_sha256: str
    spec_text: str | None = None
    """In the formatter's layout, without its comments or the folders of an absolute path."""
    environment: dict[str, str] = {}
    """The platform, and the versions of Python and of the numerical libraries. Empty in results from before version 0.3."""


class Results(Struct, frozen=True):
    format: Literal["prespec-results/1"]
    study: Study
    registration: Registration
    claims: dict[str, ClaimResult]
    analyses: dict[str, AnyFinding | NotEstimable]
    cohorts: dict[str, CohortSummary]
    inputs: list[InputFile]
    provenance: Provenance

    def findings(self, analysis: str) -> dict[str | None, AnyFinding]:
        """What is estimable of an analysis: its overall finding, under None, and each subgroup's."""
        whole = self.analyses[analysis]
        found: dict[str | None, AnyFinding] = {} if isinstance(whole, NotEstimable) else {None: whole}
        found.update(whole.groups.items())
        return found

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
