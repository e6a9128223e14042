"""A `measure` analysis before its human labels exist.

With `planning error`, the real estimator and drift bounds run on made-up audits of the frozen corpus. Otherwise n
labels give a half-width of zσ/√n + Kε, from `planning sd` and `planning sensitivity`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from prespec_compiler.diagnostics import Code, PrespecError, refusal
from prespec_compiler.plan import Measure
from prespec_compiler.terms import Column
from prespec_runtime.arrays import Floats
from prespec_runtime.distributions import generator, normal_above
from prespec_runtime.estimability import not_estimable
from prespec_runtime.job import Job, Part, in_part
from prespec_runtime.measure import drift, estimator
from prespec_runtime.measure.ages import clock_of, epsilon_at, time_columns, times_of, with_age
from prespec_runtime.measure.allowance import allowance
from prespec_runtime.measure.analysis import analyse
from prespec_runtime.measure.asking import answered, together
from prespec_runtime.measure.audit import Labels, declared_probabilities
from prespec_runtime.measure.equation import Unsolvable
from prespec_runtime.measure.inputs import Inputs, needs
from prespec_runtime.measure.refresh import Refresh, audit_plan
from prespec_runtime.measure.survey import survey
from prespec_runtime.measure.surveys import Surveys
from prespec_runtime.planning import Outlook, Unplannable, mean_and_error
from prespec_runtime.prospects import Prospect, Size
from prespec_runtime.results.measure import AuditPlan
from prespec_runtime.stream import error_rates
from prespec_runtime.tables.selection import Need

_FEWEST_DRAWS, _MOST_DRAWS, _ENOUGH_LABELS = 3, 60, 15_000
_TRIAL_LABELS = 300
"""The size of the made-up audits where the spec gives none."""


class _Precision(NamedTuple):
    """With n labels the half-width is z √((σ0² − σ1²)/N + σ1²/n) + `drift`."""

    corpus_variance: float
    label_variance: float
    rows: float
    drift: float | None
    noise: Callable[[int], float] | None = None


class _Audit(NamedTuple):
    noise: float
    drift: float
    variances: tuple[float, float]
    bounds: drift.TotalVariation | None
    expected: Callable[[int], float]


def foresee(call: Measure, outlook: Outlook) -> dict[str | None, Prospect]:
    # The model's labels stand in for people's, so that no rater's column is needed.
    stand_in = structs.replace(
        call, raters=(call.machine,), adjudicate=None, probability=None, sample_size=None, audited=None
    )
    stand_in = structs.replace(stand_in, cutoff=None, monitor=None)
    chance = [Need("audit", call.probability)] if call.probability else []
    if call.drift.kind == "unrestricted":
        return _without_labels(stand_in, outlook)
    if "error" in outlook.given:
        try:
            _require_two_valued(call, outlook)
            stream = outlook.stream([*needs(stand_in, outlook.frame), *chance])
        except Unplannable as lack:
            if "sd" not in outlook.given:
                raise Unplannable(f"Add `planning sd`, because `planning error` cannot be used. {lack}") from None
            outlook.notes.append(f"`planning error` cannot be used. {lack}")
        else:
            inputs, job = Inputs(stand_in, stream.whole), stream.job
            return {part.level: _simulated(call, inputs, job, part, outlook) for part in job.parts}
    if "sd" not in outlook.given:
        raise Unplannable(
            "Add `planning error`, the share of rows on which the model is wrong, "
            "or `planning sd`, the standard error with n labels times √n."
        )
    if call.drift.kind == "tv" and "sensitivity" not in outlook.given:
        outlook.notes.append("Add `planning sensitivity`, the estimate's change for each unit of drift.")
    if call.drift.kind == "ratio":
        outlook.notes.append("The bound for `drift ratio` needs the frozen corpus and `planning error`.")
    try:
        job = outlook.job(chance)
    except Unplannable as lack:
        outlook.notes.append(f"{lack} Until then the corpus is taken as endless.")
        outlook.notes += ["This is for the whole cohort; each subgroup needs more."] * bool(call.by)
        alpha = error_rates(outlook.plan, 0)[0]
        return {None: _by_formula(call, math.inf, call.sample_size, alpha, True, outlook, _no_ages(call, outlook))}
    chances, found = _chances(call, job), {}
    for part in job.parts:
        labels = None if chances is None else float(chances[part.members].sum())
        rows = len(job.selection.rows[part.members])
        mean_age = _mean_age(call, job, part, outlook)
        found[part.level] = _by_formula(call, rows, labels, part.alpha, part.level is None, outlook, mean_age)
    return found


def _mean_age(call: Measure, job: Job, part: Part, outlook: Outlook) -> float:
    """The documents' mean age, in periods of the drift, if their times are frozen."""
    if outlook.unknown(*map(Column, time_columns(call))):
        return _no_ages(call, outlook)
    if (clock := clock_of(call, job.selection.frame)) is None:
        return _no_ages(call, outlook)

    whole, own = (times_of(clock, job.selection, members) for members in (slice(None), part.members))
    if whole is None or own is None:
        return _no_ages(call, outlook)
    return (whole.latest - own.mean) / clock.period_length


def _no_ages(call: Measure, outlook: Outlook) -> float:
    note = "All the documents are taken to be of one period. Older ones would widen the interval."
    if call.drift.rate and note not in outlook.notes:
        outlook.notes.append(note)
    return 0.0


def _require_two_valued(call: Measure, outlook: Outlook) -> None:
    outlook.require_known(call.machine)
    if call.adjudicate == "mean" or not np.isin(outlook.frame.value(call.machine).data, (0, 1)).all():
        raise Unplannable("It describes labels that are 0 or 1.")


def _without_labels(stand_in: Measure, outlook: Outlook) -> dict[str | None, Prospect]:
    stream = outlook.stream(needs(stand_in, outlook.frame))
    reason = "Under `drift unrestricted`, labels from before the drift do not narrow the interval."
    prospects = {}
    for part, answer in zip(stream.parts, analyse(stand_in, stream), strict=True):
        if isinstance(answer, PrespecError):
            raise answer
        width = answer.finding.half_width
        rows = stream.tally.shares[part.level].rows
        prospects[part.level] = Prospect(rows=rows, reason=reason, **outlook.status(width, width))
    return prospects


def _chances(call: Measure, job: Job) -> Floats | None:
    rows = len(job.selection.rows)
    if call.sample_size and call.sample_size > rows:
        message = f"`audit random {call.sample_size}` asks for more than the {rows:,} rows of the cohort"
        raise refusal(Code.VALUE, message, "Audit fewer rows.", place=job.selection.frame.base.sheet.file)
    if call.probability:
        return declared_probabilities(call, job.selection)
    return np.full(rows, call.sample_size / rows) if call.sample_size else None


def _by_formula(
    call: Measure, rows: float, labels: float | None, alpha: float, is_whole: bool, outlook: Outlook, mean_age: float
) -> Prospect:
    variance, sensitivity = (outlook.number("sd") or 0) ** 2, outlook.number("sensitivity")
    moved = 0.0 if call.drift.kind == "none" else None
    if call.drift.kind == "tv" and sensitivity:
        moved = sensitivity * epsilon_at(call.drift, mean_age)
    width = None
    if labels and moved is not None:
        width = normal_above(alpha / 2) * math.sqrt(variance / labels) + moved
    found = _prospect(_Precision(variance, variance, rows, moved), width, labels, alpha, outlook)
    found.audit_plan = _guessed_plan(call, alpha, outlook, mean_age) if is_whole else None
    return found


def _simulated(call: Measure, inputs: Inputs, job: Job, part: Part, outlook: Outlook) -> Prospect:
    chances, size = _chances(call, job), len(job.selection.rows)
    rows = len(job.selection.rows[part.members])
    labels = None if chances is None else float(chances[part.members].sum())
    chance = np.full(size, min(0.5, _TRIAL_LABELS / rows)) if chances is None else chances
    tried = float(chance[part.members].sum())
    random, machine = generator(job.seed, 2), job.selection.numbers(call.machine)
    draws, audits = int(np.clip(_ENOUGH_LABELS / tried, _FEWEST_DRAWS, _MOST_DRAWS)), []
    mean_age = _mean_age(call, job, part, outlook)
    for _ in range(draws):
        audited = np.flatnonzero(random.random_sample(size) < chance)
        wrong = random.random_sample(len(audited)) < (outlook.number("error") or 0)
        made_up = Labels(audited, np.abs(machine[audited] - wrong), None)
        if audit := _audit(call, inputs, made_up, chance, part, job.seed, mean_age):
            audits.append(audit)
    if not audits:
        with in_part(call, part):
            raise not_estimable(
                f"none of {draws} made-up audits of about {tried:,.0f} labels gives an estimate",
                "Audit more rows, or drop a control that is rare or that the others explain.",
            )
    width, error = mean_and_error([audit.noise + audit.drift for audit in audits])
    noise, moved, corpus_variance, label_variance = map(
        float, np.mean([(audit.noise, audit.drift, *audit.variances) for audit in audits], axis=0)
    )
    # σ1² is set to give the simulated width, which allows for few labels and for uneven probabilities.
    left, gap = (noise / normal_above(part.alpha / 2)) ** 2 - corpus_variance / rows, 1 / tried - 1 / rows
    fitted = left / gap if left > 0 and gap * rows > 0.01 else label_variance
    precision = _Precision(corpus_variance, fitted, rows, moved)
    found = _prospect(precision, width if labels else None, labels, part.alpha, outlook)
    found.simulation_error = error if labels else None
    if failed := draws - len(audits):
        found.notes.append(f"{failed} of {draws} made-up audits gave no estimate, for want of labels on rare rows.")
    if part.level is None:
        found.audit_plan = _guessed_plan(call, part.alpha, outlook, mean_age)
        typical = sorted(audits, key=lambda one: one.noise + one.drift)[len(audits) // 2]
        if found.audit_plan is None and (bounds := typical.bounds):
            precision = precision._replace(label_variance=label_variance, noise=typical.expected)
            constant = bounds.norm_constants[0]
            found.audit_plan = _plan(call, precision, bounds.by_sorting, constant, part.alpha, outlook, mean_age)
    return found


def _audit(
    call: Measure, inputs: Inputs, labels: Labels, chance: Floats, part: Part, seed: int, mean_age: float
) -> _Audit | None:
    """None if these labels give no estimate."""
    try:
        found = survey(inputs, labels, chance, [part.level])
        surveys = Surveys(inputs.call, inputs.selection.frame, [found], counted_chance=False)
        subject = surveys.subject(part.level)
        if estimator.degrees_of_freedom(subject.audit.rows) < 1:
            return None
        asking = together([estimator.measuring(estimator.on_human_scale(subject.audit), part.alpha)], [subject.layout])
        (measured,) = answered(asking, partial(surveys.answer, lambda asked: [inputs.replies(asked, chance)]))
        allowed = allowance(call.drift, mean_age, measured, subject.variables, seed)
    except Unsolvable:
        return None
    except PrespecError as error:
        if error.diagnostics[0].code != Code.NOT_ESTIMABLE:
            raise
        return None
    noise = (measured.interval.upper - measured.interval.lower) / 2
    variances, expected = measured.label_variances(), measured.expected_half_width(part.alpha)
    if allowed is None:
        return _Audit(noise, 0.0, variances, None, expected)
    moved = (allowed.bound.upper - allowed.bound.lower) / 2
    return _Audit(noise + sum(allowed.errors) / 2, moved, variances, allowed.by_epsilon, expected)


def _prospect(
    precision: _Precision, width: float | None, labels: float | None, alpha: float, outlook: Outlook
) -> Prospect:
    corpus_variance, _, rows, moved, _ = precision
    found, needed = Prospect(), None
    if moved is not None:
        census = normal_above(alpha / 2) * math.sqrt(corpus_variance / rows)
        found = Prospect(**outlook.status(width, min(moved + census, math.inf if width is None else width)))
        causes = ["drift"] * bool(moved) + [f"the noise in a corpus of {rows:,.0f} rows"] * bool(census)
        found.reason = f"More labels do not remove {' or '.join(causes)}." if causes else None
        if outlook.target:
            fewest = _refresh(precision, lambda _: moved, alpha, outlook.target).labels(1)
            needed = int(fewest) if fewest < math.inf else None
        if labels is None:
            found.notes.append("For the expected half-width, give the audit's size: `audit random N`, or its corpus.")
    found.rows = int(rows) if rows < math.inf else None
    found.size = Size("label", None if labels is None else round(labels), needed)
    return found


def _refresh(precision: _Precision, moved: Callable[[float], float], alpha: float, target: float) -> Refresh:
    return Refresh(target, normal_above(alpha / 2), 1, 0, 0, *precision[:3], moved, precision.noise)


def _guessed_plan(call: Measure, alpha: float, outlook: Outlook, mean_age: float) -> AuditPlan | None:
    """For an endless corpus."""
    sd, sensitivity = outlook.number("sd"), outlook.number("sensitivity")
    if not (sd and sensitivity):
        return None
    precision = _Precision(sd**2, sd**2, math.inf, None)
    return _plan(call, precision, sensitivity.__mul__, sensitivity, alpha, outlook, mean_age)


def _plan(
    call: Measure,
    precision: _Precision,
    moved: Callable[[float], float],
    constant: float,
    alpha: float,
    outlook: Outlook,
    mean_age: float,
) -> AuditPlan | None:
    if not (call.costs and call.drift.rate and outlook.target):
        return None
    rate, per_label, per_audit = (float(Fraction(text)) for text in (call.drift.rate, *call.costs))
    refresh = _refresh(precision, with_age(rate * mean_age, moved), alpha, outlook.target)
    refresh = replace(refresh, rate=rate, label_cost=per_label, audit_cost=per_audit)
    return audit_plan(refresh, str(call.drift.period), constant, None)
