"""Carry out an `effect` call."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np

from prespec_compiler.diagnostics import Code, PrespecError, refusal
from prespec_compiler.plan import MAX_FOLDS, Claim, Effect
from prespec_compiler.terms import Column, show
from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.claims import decide
from prespec_runtime.effect import diagnostics, inference
from prespec_runtime.effect.fitting import CrossFit
from prespec_runtime.effect.sample import Sample
from prespec_runtime.job import Answer, Job, in_part
from prespec_runtime.results import ClaimResult, EffectFinding
from prespec_runtime.stream import Stream
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, Selection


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


def analyse(call: Effect, stream: Stream) -> list[Answer]:
    job = stream.job
    whole = sample_of(call, job.selection)
    block_weights = block_weights_of(call, job.selection, whole)
    answers = []
    with job.context.progress(call.name, len(job.parts) * (call.repeats + (call.drift != "none"))) as advance:
        for part in job.parts:
            with in_part(call, part):
                finding = _finding(call, whole.weighted(part.members, block_weights), part.alpha, job, advance)
            answers.append(Answer(finding, _judge(call, finding)))
    return answers


def sample_of(call: Effect, selection: Selection) -> Sample:
    frame = selection.frame
    controls = {term: frame.type_of(term) == "category" for term in frame.spelt_out(call.controls)}
    fold = selection.factor(Column(call.folds)) if isinstance(call.folds, str) else None
    if fold and len(fold.levels) > MAX_FOLDS:
        raise refusal(
            Code.LIMIT, f"`folds by {call.folds}` makes more than {MAX_FOLDS:,} folds", "Use a coarser column."
        )
    return Sample(
        outcome=selection.numbers(call.outcome),
        treatment=selection.numbers(call.treatment),
        numbers={show(term): selection.numbers(term) for term, is_category in controls.items() if not is_category},
        rows=np.arange(len(selection.rows)),
        weights=selection.weights,
        block=selection.factor(Column(call.block)),
        categories=tuple(selection.factor(term) for term, is_category in controls.items() if is_category),
        absorbed=tuple(selection.factor(Column(name)) for name in call.absorb),
        drift=call.drift,
        environment=selection.factor(Column(call.environment)) if call.environment else None,
        fold=fold,
    )


def block_weights_of(call: Effect, selection: Selection, sample: Sample) -> Floats | None:
    if (term := call.block_weights) is None:
        return None
    weights, greatest = selection.numbers(term), np.zeros(len(sample.block.levels))
    selection.require(weights >= 0, [term], f"the block weight `{show(term)}` is negative", "Use weights of 0 or more.")
    np.maximum.at(greatest, sample.block.codes, weights * (sample.weights > 0))
    message = f"`block_weights {show(term)}` varies inside a block of `{call.block}`"
    remedy = "Give each block one weight. Weights for single rows belong in the cohort."
    selection.require(
        (weights >= greatest[sample.block.codes] * (1 - 1e-12)) | (sample.weights == 0),
        [term, Column(call.block)],
        message,
        remedy,
    )
    return weights


def _finding(call: Effect, sample: Sample, alpha: float, job: Job, advance: Callable[[float], None]) -> EffectFinding:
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
                job.seed,
                job.context.workers,
                advance,
            )
            pooled = inference.default_interval(alone.repeats[0].slope, alpha)
            del alone
    fit = CrossFit(sample, call.learner, folds, call.repeats, job.seed, job.context.workers, advance)
    slope = inference.median_of([repeat.slope for repeat in fit.repeats])
    # Of two repeats that are as near to the median, the lower.
    central = sorted(fit.repeats, key=lambda repeat: repeat.slope.estimate)[(call.repeats - 1) // 2]
    default, information = inference.default_interval(slope, alpha), float(central.b.sum())
    weights, leverage = sums_by(fit.sample.block.codes, fit.sample.weights), central.b / information
    treatment_variance, outcome_variance = fit.design.targets**2 @ fit.sample.weights
    noise = max(central.outcome_loss - central.slope.estimate**2 * information, 0) / (len(weights) * information)
    errors = [float(Fraction(error)) for error in call.nuisance_error or ()]
    found = EffectFinding(
        grade="asymptotic",
        half_width=(default.upper - default.lower) / 2,
        estimate=default.estimate,
        se=default.se,
        df=slope.df,
        lower=default.lower,
        upper=default.upper,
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
        influence=diagnostics.influence(fit, central),
        binned_residuals=diagnostics.binned_residuals(fit),
        redundant=fit.redundant,
        outcome=show(call.outcome),
        treatment=show(call.treatment),
        learner=call.learner,
        drift=call.drift,
        environment=call.environment,
        folds=fit.dealer.number,
    )
    found.warnings = diagnostics.warnings(
        found, _predictive(call, job.selection, fit) if call.drift == "none" else [], call.trends
    )
    return found


def _predictive(call: Effect, selection: Selection, fit: CrossFit) -> list[str]:
    """The declared categories that look like environments which were left out."""
    frame = selection.frame
    skipped = {call.block, call.by, *call.absorb, *(factor.name for factor in fit.sample.categories)}
    if len(frame.base.call.key) == 1:
        skipped |= set(frame.base.call.key)
    names = [
        name
        for name in sorted([*frame.homes, *frame.lets])
        if name not in skipped and frame.type_of(Column(name)) == "category"
    ]
    factors = (selection.factor(Column(name)) for name in names)
    # A blank, whose code is −1, is a level of its own here.
    shifted = (factor._replace(codes=factor.codes + 1, levels=np.append("", factor.levels)) for factor in factors)
    return [
        factor.name for factor in shifted if diagnostics.predicts_both_residuals(fit, factor.among(fit.sample.rows))
    ]


def _judge(call: Effect, found: EffectFinding) -> Callable[[Claim], ClaimResult]:
    def judge(claim: Claim) -> ClaimResult:
        wider = found.sensitivity and decide(claim, found.sensitivity.lower, found.sensitivity.upper)[0]
        verdict = decide(claim, found.lower, found.upper)[0]
        return ClaimResult(verdict, call.name, claim, found.lower, found.upper, with_nuisance_error=wider or None)

    return judge
