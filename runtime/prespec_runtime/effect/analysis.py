"""Carry out an `effect` call."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np

from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Claim, Effect
from prespec_compiler.terms import Column, show
from prespec_runtime.arrays import sums_by
from prespec_runtime.claims import decide
from prespec_runtime.effect import diagnostics, inference
from prespec_runtime.effect.fitting import TREES, CrossFit
from prespec_runtime.effect.points import Points
from prespec_runtime.effect.sample import Sample
from prespec_runtime.effect.saturation import is_saturated
from prespec_runtime.effect.streaming import summarise
from prespec_runtime.effect.summary import Summary
from prespec_runtime.job import Answer, Part, in_part
from prespec_runtime.results.effect import EffectFinding
from prespec_runtime.results.study import ClaimResult
from prespec_runtime.stream import Stream
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need
from prespec_runtime.threads import one_thread

_THREADS_FROM = 300
"""With fewer columns than this, the numerical libraries are quicker on one thread."""


def needs(call: Effect, frame: Frame) -> list[Need]:
    named = [
        ("block", call.block),
        ("drift", call.environment),
        ("folds", call.folds),
        *(("absorb", name) for name in call.absorb),
    ]
    return [
        Need("outcome", call.outcome),
        Need("treatment", call.treatment),
        *(Need("controls", term) for term in frame.spelt_out(call.controls)),
        *(Need(role, Column(name)) for role, name in named if isinstance(name, str)),
        *([Need("block_weights", call.block_weights)] if call.block_weights else []),
    ]


def analyse(call: Effect, stream: Stream) -> list[Answer | PrespecError]:
    with one_thread():
        summary = _summary(call, stream)
    whole = summary.whole
    answers: list[Answer | PrespecError] = []
    factors = (factor for factor in (*whole.categories, *whole.absorbed) if factor.name != call.block)
    narrow = len(whole.numbers) + sum(len(factor.levels) for factor in factors) < _THREADS_FROM
    with stream.context.progress(call.name, len(stream.parts) * (call.repeats + (call.drift != "none"))) as advance:
        for part in stream.parts:
            try:
                with in_part(call, part), one_thread() if narrow else nullcontext():
                    sample = whole.weighted(summary.members(part.level), summary.points.block_weights)
                    finding = _finding(call, summary, sample, part, stream, advance)
            except PrespecError as error:
                answers.append(error)
            else:
                answers.append(Answer(finding, _judge(call, finding)))
    return answers


def _summary(call: Effect, stream: Stream) -> Summary:
    if stream.cohort.in_pieces and call.learner not in TREES:
        return summarise(call, stream)
    rows = Points.of(call, stream.whole.selection)
    return Summary(rows) if call.learner in TREES else Summary.in_memory(rows)


def _finding(
    call: Effect, summary: Summary, sample: Sample, part: Part, stream: Stream, advance: Callable[[float], None]
) -> EffectFinding:
    alpha, seed, workers = part.alpha, stream.seed, stream.context.workers
    folds = call.folds if isinstance(call.folds, int) else 0
    pooled = None
    if call.drift != "none":
        # The same analysis as if there were no environments. It is only for comparison, and may have no answer.
        with suppress(PrespecError):
            alone = CrossFit(
                replace(sample, drift="none", environment=None),
                call.learner,
                folds,
                1,
                seed,
                workers,
                advance,
            )
            pooled = inference.default_interval(alone.repeats[0].slope, alpha)
            del alone
    fit = CrossFit(sample, call.learner, folds, call.repeats, seed, workers, advance)
    slope = inference.median_of([repeat.slope for repeat in fit.repeats])
    # Of two repeats that are as near to the median, the lower.
    central = sorted(fit.repeats, key=lambda repeat: repeat.slope.estimate)[(call.repeats - 1) // 2]
    default, information = inference.default_interval(slope, alpha), float(central.b.sum())
    weights, leverage = sums_by(fit.sample.block.codes, fit.sample.weights), central.b / information
    treatment_variance, outcome_variance = fit.design.variances
    noise = max(central.outcome_loss - central.slope.estimate**2 * information, 0) / (len(weights) * information)
    errors = [float(Fraction(error)) for error in call.nuisance_error or ()]
    plotted = summary.real_residuals(fit)
    found = EffectFinding(
        grade="asymptotic",
        half_width=(default.upper - default.lower) / 2,
        estimate=default.estimate,
        se=default.se,
        df=slope.df,
        lower=default.lower,
        upper=default.upper,
        cr3=inference.cr3_interval(slope, alpha),
        cr3_df=slope.cr3_df,
        normal=inference.normal_interval(slope, alpha),
        inverted=inference.anderson_rubin(central.a, central.b, alpha),
        sensitivity=inference.sensitivity(default, information, *errors) if errors else None,
        pooled=pooled,
        repeats=[inference.default_interval(repeat.slope, alpha) for repeat in fit.repeats],
        spread=float(np.std([repeat.slope.estimate for repeat in fit.repeats])),
        inflation=slope.inflation,
        blocks=len(weights),
        effective_blocks=float(1 / (weights @ weights)),
        leverage_blocks=float(1 / (leverage @ leverage)),
        largest_weight=float(weights.max()),
        largest_leverage=float(leverage.max()),
        residual_variance=information,
        treatment_r2=float(1 - information / treatment_variance),
        outcome_r2=float(1 - central.outcome_loss / outcome_variance),
        error_floor=math.sqrt(diagnostics.SHARP_CONSTANT * noise),
        paper_error_floor=math.sqrt(diagnostics.PAPER_CONSTANT * noise),
        influence=diagnostics.influence(fit, central, refit=part.level is None),
        binned_residuals=diagnostics.binned_residuals(*plotted),
        plotted_rows=len(plotted[0]) if summary.is_drawn(fit.sample) else None,
        redundant=fit.redundant,
        outcome=show(call.outcome),
        treatment=show(call.treatment),
        learner=call.learner,
        drift=call.drift,
        environment=call.environment,
        folds=fit.dealer.number,
    )
    predictive = [
        factor.name
        for factor in summary.watched
        if diagnostics.predicts_both_residuals(fit, factor.among(fit.sample.rows))
    ]
    saturated = any(is_saturated(repeat.tuning) for repeat in fit.repeats)
    found.warnings = diagnostics.warnings(found, predictive, summary.unwatched, call.trends, saturated)
    return found


def _judge(call: Effect, found: EffectFinding) -> Callable[[Claim], ClaimResult]:
    def judge(claim: Claim) -> ClaimResult:
        wider = found.sensitivity and decide(claim, found.sensitivity.lower, found.sensitivity.upper)[0]
        verdict = decide(claim, found.lower, found.upper)[0]
        return ClaimResult(verdict, call.name, claim, found.lower, found.upper, with_nuisance_error=wider or None)

    return judge
