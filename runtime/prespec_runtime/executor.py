"""Make the plan's calls, in order."""

from collections.abc import Mapping
from fractions import Fraction
from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np

from prespec_compiler.diagnostics import Code, did_you_mean, listing, refusal
from prespec_compiler.plan import Analysis, Declared, Plan
from prespec_compiler.statements import FORMS
from prespec_compiler.terms import Column
from prespec_runtime.arrays import Indices
from prespec_runtime.job import Answer, Context, Job, Part
from prespec_runtime.results import AnyFinding, Assumption, ClaimResult, Provenance, Registration, Results
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, Selection, select
from prespec_runtime.tables.shelf import read_tables
from prespec_runtime.tables.table import Table

MAX_SUBGROUPS = 500


class Kind(Protocol):
    """The module `prespec_runtime.KIND.analysis`, where KIND is the tag of the call."""

    def needs(self, call: Any, frame: Frame) -> list[Need]: ...

    def analyse(self, call: Any, job: Job) -> list[Answer]: ...


def execute(plan: Plan, context: Context, provenance: Provenance, tables: Mapping[str, Table] | None = None) -> Results:
    """`tables` are the plan's, if they have been read already."""
    tables = tables or read_tables(plan, context.folder, context.files)
    frames = {call.name: Frame(call, tables) for call in plan.cohorts}
    context.inputs.extend(table.describe() for table in tables.values())
    claims: dict[str, ClaimResult] = {}
    findings = {}
    for call in plan.analyses:
        findings[call.name] = analyse(call, plan, frames[call.cohort], context, claims)
    cohorts = {name: frame.summary() for name, frame in frames.items()}
    registration = Registration("unregistered", blind=False)
    return Results("prespec-results/1", plan.study, registration, claims, findings, cohorts, context.inputs, provenance)


def analyse(call: Analysis, plan: Plan, frame: Frame, context: Context, claims: dict[str, ClaimResult]) -> AnyFinding:
    kind = cast(Kind, import_module(f"prespec_runtime.{call.__struct_config__.tag}.analysis"))
    needs = [*kind.needs(call, frame), *([Need("by", Column(call.by))] if call.by else [])]
    selection = select(frame, needs, exact=not call.uses_error_rate)
    groups, warnings = subgroups_of(call, selection)
    overall, each = error_rates(plan, len(groups))
    parts = [Part(None, slice(None), overall), *(Part(level, groups[level][0], each) for level in groups)]
    answers = kind.analyse(call, Job(selection, parts, plan.study.seed, context, dict(plan.study.labels)))
    for part, (finding, judge) in zip(parts, answers, strict=True):
        kept, dropped = selection.rows[part.members], selection.dropped if part.level is None else groups[part.level][1]
        finding.cohort, finding.rows, finding.dropped = call.cohort, len(kept), len(dropped)
        finding.units, finding.rows_are = call.units, call.rows_are
        finding.dropped_rows = selection.describe_dropped(dropped, kept)
        finding.error_rate = part.alpha if call.uses_error_rate else None
        finding.assumptions = _assumptions((*call.statements, *frame.call.statements))
        if call.target:
            finding.target = float(Fraction(call.target))
            finding.target_met = finding.half_width <= finding.target
        claims |= {claim.name: judge(claim) for claim in call.claims if claim.group == part.level}
    whole = answers[0].finding
    whole.by, whole.statements, whole.unprotected = call.by, call.statements, call.unprotected
    whole.warnings += warnings + frame.absent_levels(
        *frame.call.filters, frame.call.weights, *(need.term for need in needs)
    )
    whole.groups = {level: cast(Any, answer.finding) for level, answer in zip(groups, answers[1:], strict=True)}
    return whole


def error_rates(plan: Plan, subgroups: int) -> tuple[float, float]:
    """The error rate of an analysis's overall result, and that of each of its subgroups."""
    alpha = 1 - Fraction(plan.study.confidence)
    if plan.study.jointly:
        alpha /= max(1, sum(call.uses_error_rate for call in plan.analyses)) * (subgroups + 1)
        return float(alpha), float(alpha)
    return float(alpha), float(alpha / max(1, subgroups))


def subgroups_of(call: Analysis, selection: Selection) -> tuple[dict[str, tuple[Indices, Indices]], list[str]]:
    """For each level, its positions in the selection and its dropped rows; and a warning for each that has no result."""
    if call.by is None:
        return {}, []
    frame, kept = selection.frame, len(selection.rows)
    codes, values = frame.levels(Column(call.by), np.concatenate([selection.rows, selection.dropped]))
    if len(values) > MAX_SUBGROUPS:
        message = f"`by {call.by}` makes {len(values):,} subgroups, and the limit is {MAX_SUBGROUPS}"
        raise refusal(Code.LIMIT, message, "Make broader groups with `let`.", place=frame.base.sheet.file)
    groups, warnings = {}, []
    for code, level in enumerate(frame.spell(Column(call.by), values)):
        members = np.flatnonzero(codes[:kept] == code)
        if selection.weights[members].any():
            groups[level] = members, selection.dropped[codes[kept:] == code]
        else:
            warnings.append(f'The subgroup "{level}" has no usable row of positive weight, and so no result.')
    for claim in call.claims:
        if claim.group is not None and claim.group not in groups:
            raise refusal(
                Code.UNKNOWN_NAME,
                f'the claim `{claim.name}` is about the subgroup "{claim.group}", which has no row of positive weight',
                did_you_mean(claim.group, groups, '"') or "The subgroups are " + listing(list(groups), '"') + ".",
                place=frame.base.sheet.file,
            )
    return groups, warnings


def _assumptions(statements: tuple[Declared, ...]) -> tuple[Assumption, ...]:
    assumed = [statement for statement in statements if FORMS[statement.form].assumption]
    return tuple(Assumption(one.text, FORMS[one.form].meaning, one.because) for one in assumed)
