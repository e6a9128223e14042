"""Make the plan's calls, in order."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from prespec_compiler.diagnostics import Diagnostic, PrespecError
from prespec_compiler.plan import Analysis, Declared, Plan
from prespec_compiler.statements import FORMS
from prespec_runtime.context import Context
from prespec_runtime.estimability import is_not_estimable, reason_of
from prespec_runtime.job import Answer, Part
from prespec_runtime.results.finding import Assumption, Gap, Scope
from prespec_runtime.results.study import AnyFinding, ClaimResult, NotEstimable, Provenance, Registration, Results
from prespec_runtime.stream import NoRows, Stream
from prespec_runtime.tables.cohort import Cohort
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need
from prespec_runtime.tables.shelf import AnyTable, read_tables
from prespec_runtime.tally import Share, Tally


class Kind(Protocol):
    """The module `prespec_runtime.KIND.analysis`, where KIND is the tag of the call."""

    def needs(self, call: Any, frame: Frame) -> list[Need]: ...

    def analyse(self, call: Any, stream: Stream) -> Sequence[Answer | PrespecError]:
        """For each of the stream's parts, its answer or the error that kept it from one."""


def kind_of(call: Analysis) -> Kind:
    return cast(Kind, import_module(f"prespec_runtime.{call.__struct_config__.tag}.analysis"))


class Analysed(NamedTuple):
    """What came of one analysis."""

    finding: AnyFinding | NotEstimable
    claims: dict[str, ClaimResult]
    refusal: tuple[Diagnostic, ...]
    """What kept it from an overall result, if anything did."""


def execute(
    plan: Plan, context: Context, provenance: Provenance, tables: Mapping[str, AnyTable] | None = None
) -> Results:
    """The results of the whole study. `tables` are the plan's, if they have been opened already.

    Raises a fault in the spec or in a file or, if nothing at all can be estimated, the reasons.
    """
    tables = tables or read_tables(plan, context)
    cohorts = {call.name: Cohort(call, tables, context) for call in plan.cohorts}
    analysed = {call.name: attempt(call, plan, cohorts[call.cohort], context) for call in plan.analyses}

    if analysed and all(one.refusal and not one.finding.groups for one in analysed.values()):
        raise PrespecError(*dict.fromkeys(fault for one in analysed.values() for fault in one.refusal))

    findings = {name: one.finding for name, one in analysed.items()}
    claims = {name: claim for one in analysed.values() for name, claim in one.claims.items()}
    summaries = {name: cohort.summary() for name, cohort in cohorts.items()}
    inputs = [*(table.describe(with_digits=context.digests_digits) for table in tables.values()), *context.inputs]
    registration = Registration("unregistered", blind=False)
    return Results("prespec-results/1", plan.study, registration, claims, findings, summaries, inputs, provenance)


def attempt(call: Analysis, plan: Plan, cohort: Cohort, context: Context) -> Analysed:
    """Carry out one analysis. What the data cannot support is `not estimable`; a fault in the spec or a file is raised."""
    stream = Stream(call, plan, cohort, context, kind_of(call).needs, exact=not call.uses_error_rate)

    answers: dict[str | None, Answer | PrespecError]
    try:
        answers = answers_of(call, stream)
    except NoRows as error:
        answers = {None: error}
        tally = error.tally
        warnings = []
    else:
        tally = stream.tally
        warnings = stream.warnings

    reasons: dict[str | None, str] = {}
    findings: dict[str | None, AnyFinding] = {}
    for level, answer in answers.items():
        if isinstance(answer, PrespecError):
            reasons[level] = reason_of(answer)
        else:
            findings[level] = answer.finding
    reasons.update(tally.empty_subgroups().items())

    overall = answers[None]
    whole: AnyFinding | NotEstimable
    if isinstance(overall, PrespecError):
        if stream.awaits_its_answer:
            # The run is too early. If it went on, the lock would record the blanks as the outcomes.
            raise overall
        whole = NotEstimable(planned=str(call.__struct_config__.tag), reason=reasons[None])
        _describe_rows(whole, call, cohort, tally.shares[None])
    else:
        whole = overall.finding

    whole.by = call.by
    whole.statements = call.statements
    whole.unprotected = call.unprotected
    whole.warnings += warnings
    whole.groups = {level: cast(Any, finding) for level, finding in findings.items() if level is not None}
    whole.not_estimable = {level: _gap(tally, level, reason) for level, reason in reasons.items() if level is not None}

    refusal = overall.diagnostics if isinstance(overall, PrespecError) else ()
    return Analysed(whole, _verdicts(call, answers, reasons), refusal)


def answers_of(call: Analysis, stream: Stream) -> dict[str | None, Answer | PrespecError]:
    """For each part that has weight, its answer or why it is not estimable."""
    try:
        found = kind_of(call).analyse(call, stream)
    except PrespecError as error:
        if not is_not_estimable(error):
            raise
        found = [error for _ in stream.parts]

    for part, answer in zip(stream.parts, found, strict=True):
        if not isinstance(answer, PrespecError):
            _describe_rows(answer.finding, call, stream.cohort, stream.tally.shares[part.level])
            _describe_precision(answer.finding, call, part)
        elif not is_not_estimable(answer):
            raise answer
    return {part.level: answer for part, answer in zip(stream.parts, found, strict=True)}


def _describe_rows(scope: Scope, call: Analysis, cohort: Cohort, share: Share) -> None:
    scope.cohort = call.cohort
    scope.rows = share.rows
    scope.dropped = share.dropped
    scope.dropped_rows = share.dropped_rows()
    scope.units = call.units
    scope.rows_are = call.rows_are
    scope.assumptions = (*_assumptions((*call.statements, *cohort.call.statements)), *scope.assumptions)


def _describe_precision(finding: AnyFinding, call: Analysis, part: Part) -> None:
    finding.error_rate = None if finding.grade == "exact" else part.alpha
    if call.target:
        finding.target = float(Fraction(call.target))
        finding.target_met = finding.half_width <= finding.target


def _gap(tally: Tally, level: str, reason: str) -> Gap:
    share = tally.shares.get(level)
    return Gap(reason, share.rows, share.dropped) if share else Gap(reason, rows=0, dropped=0)


def _verdicts(
    call: Analysis, answers: Mapping[str | None, Answer | PrespecError], reasons: Mapping[str | None, str]
) -> dict[str, ClaimResult]:
    """The claims on the whole cohort, and then those on each subgroup."""
    order = {level: at for at, level in enumerate(answers)}
    verdicts = {}
    for claim in sorted(call.claims, key=lambda claim: order.get(claim.group, len(order))):
        answer = answers.get(claim.group)
        if isinstance(answer, Answer):
            verdicts[claim.name] = answer.judge(claim)
        else:
            reason = reasons.get(claim.group) or reasons[None]
            verdicts[claim.name] = ClaimResult("not estimable", call.name, claim, -math.inf, math.inf, reason=reason)
    return verdicts


def _assumptions(statements: tuple[Declared, ...]) -> tuple[Assumption, ...]:
    assumed = [statement for statement in statements if FORMS[statement.form].assumption]
    return tuple(Assumption(one.text, FORMS[one.form].meaning, one.because) for one in assumed)
