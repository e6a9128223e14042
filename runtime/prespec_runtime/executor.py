"""Make the plan's calls, in order."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from importlib import import_module
from typing import Any, Protocol, cast

from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Analysis, Declared, Plan
from prespec_compiler.statements import FORMS
from prespec_runtime.context import Context
from prespec_runtime.job import Answer
from prespec_runtime.results.finding import Assumption
from prespec_runtime.results.study import AnyFinding, ClaimResult, Provenance, Registration, Results
from prespec_runtime.stream import Stream
from prespec_runtime.tables.cohort import Cohort
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need
from prespec_runtime.tables.shelf import AnyTable, read_tables


class Kind(Protocol):
    """The module `prespec_runtime.KIND.analysis`, where KIND is the tag of the call."""

    def needs(self, call: Any, frame: Frame) -> list[Need]: ...

    def analyse(self, call: Any, stream: Stream) -> Sequence[Answer | PrespecError]:
        """For each of the stream's parts, its answer or the error that kept it from one."""


def kind_of(call: Analysis) -> Kind:
    return cast(Kind, import_module(f"prespec_runtime.{call.__struct_config__.tag}.analysis"))


def execute(
    plan: Plan, context: Context, provenance: Provenance, tables: Mapping[str, AnyTable] | None = None
) -> Results:
    """`tables` are the plan's, if they have been opened already."""
    tables = tables or read_tables(plan, context)
    cohorts = {call.name: Cohort(call, tables, context) for call in plan.cohorts}
    claims: dict[str, ClaimResult] = {}
    findings = {call.name: analyse(call, plan, cohorts[call.cohort], context, claims) for call in plan.analyses}
    summaries = {name: cohort.summary() for name, cohort in cohorts.items()}
    inputs = [*(table.describe() for table in tables.values()), *context.inputs]
    registration = Registration("unregistered", blind=False)
    return Results("prespec-results/1", plan.study, registration, claims, findings, summaries, inputs, provenance)


def analyse(call: Analysis, plan: Plan, cohort: Cohort, context: Context, claims: dict[str, ClaimResult]) -> AnyFinding:
    kind = kind_of(call)
    stream = Stream(call, plan, cohort, context, kind.needs, exact=not call.uses_error_rate)
    answers = []
    for answer in kind.analyse(call, stream):
        if isinstance(answer, PrespecError):
            raise answer
        answers.append(answer)
    for part, (finding, judge) in zip(stream.parts, answers, strict=True):
        share = stream.tally.shares[part.level]
        finding.cohort, finding.rows, finding.dropped = call.cohort, share.rows, share.dropped
        finding.units, finding.rows_are = call.units, call.rows_are
        finding.dropped_rows = share.dropped_rows()
        finding.error_rate = part.alpha if call.uses_error_rate else None
        finding.assumptions = _assumptions((*call.statements, *cohort.call.statements))
        if call.target:
            finding.target = float(Fraction(call.target))
            finding.target_met = finding.half_width <= finding.target
        claims |= {claim.name: judge(claim) for claim in call.claims if claim.group == part.level}
    whole = answers[0].finding
    whole.by, whole.statements, whole.unprotected = call.by, call.statements, call.unprotected
    whole.warnings += stream.warnings
    groups = zip(stream.parts[1:], answers[1:], strict=True)
    whole.groups = {str(part.level): cast(Any, answer.finding) for part, answer in groups}
    return whole


def _assumptions(statements: tuple[Declared, ...]) -> tuple[Assumption, ...]:
    assumed = [statement for statement in statements if FORMS[statement.form].assumption]
    return tuple(Assumption(one.text, FORMS[one.form].meaning, one.because) for one in assumed)
