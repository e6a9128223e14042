"""An `effect` analysis before its outcomes exist: the real cross-fit, on the frozen design, with made-up residuals."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from prespec_compiler.diagnostics import listing
from prespec_compiler.plan import Effect
from prespec_compiler.terms import number, show
from prespec_runtime.arrays import Floats
from prespec_runtime.distributions import generator, student_above
from prespec_runtime.effect import inference
from prespec_runtime.effect.analysis import needs
from prespec_runtime.effect.fitting import TREES, CrossFit
from prespec_runtime.effect.folds import FEWEST_BLOCKS
from prespec_runtime.effect.points import Points
from prespec_runtime.effect.sample import Sample
from prespec_runtime.job import in_part
from prespec_runtime.planning import Outlook, equicorrelated, mean_and_error
from prespec_runtime.prospects import Prospect, Size

_FEWEST_DRAWS, _MOST_DRAWS, _MOST_WITH_TREES, _MOST_REPEATS = 2, 40, 8, 3
_ENOUGH_DF = 600
"""Draws stop when their degrees of freedom add up to this, which gives the mean width to about 3%."""


def foresee(call: Effect, outlook: Outlook) -> dict[str | None, Prospect]:
    guessed = bool(outlook.unknown(call.treatment))
    late = [term for term in call.controls if outlook.unknown(term)]
    stand_in = structs.replace(
        call,
        outcome=number(0),
        treatment=number(0) if guessed else call.treatment,
        controls=tuple(term for term in call.controls if term not in late),
    )
    job = outlook.job(needs(stand_in, outlook.frame))
    points = Points.of(structs.replace(stand_in, by=None), job.selection, watching=False)
    whole = points.sample()
    wanted = {"sd": "the standard deviation of the outcome that the treatment and the controls leave"}
    if guessed:
        wanted["treatment_sd"] = "that of the treatment, which is not frozen, after the controls"
    elif "treatment_sd" in outlook.given:
        outlook.notes.append("The treatment is known already, and is used in place of `planning treatment_sd`.")
    if len(whole.block.levels) < len(whole.rows) and call.block not in call.absorb:
        wanted["correlation"] = "that of two residuals in one block"
    outlook.require(wanted)
    if late:
        outlook.notes.append(
            f"The controls {listing(list(map(show, late)))} are not frozen, and are left out."
            + " If they predict the treatment, the interval will be wider." * (not guessed)
        )
    weights, found = points.block_weights, {}
    with job.context.progress(call.name, len(job.parts)) as advance:
        for part in job.parts:
            with in_part(call, part):
                found[part.level] = _prospect(call, whole.weighted(part.members, weights), guessed, part.alpha, outlook)
            found[part.level].rows = len(whole.rows[part.members])
            advance(1)
    return found


def _has_few_controls(sample: Sample) -> bool:
    """A penalty then changes the width little, and tuning it takes most of the time."""
    apart = len(sample.environment.levels) if sample.environment and sample.drift == "arbitrary" else 1
    columns = apart * (len(sample.numbers) + sum(len(factor.levels) for factor in sample.categories))
    return 4 * columns <= len(sample.block.levels) and 20 * columns <= len(sample.rows)


def _prospect(call: Effect, sample: Sample, guessed: bool, alpha: float, outlook: Outlook) -> Prospect:
    seed, folds = outlook.plan.study.seed, call.folds if isinstance(call.folds, int) else 0
    random, blocks, shared = generator(seed, 1), len(sample.block.levels), outlook.number("correlation") or 0

    def residuals(name: str) -> Floats:
        values = np.zeros(len(sample.outcome))
        values[sample.rows] = equicorrelated(random, sample.block.codes, shared)
        return values * (outlook.number(name) or 0)

    workers = outlook.context.workers
    trees = call.learner in TREES
    most, repeats = (_MOST_WITH_TREES, 1) if trees else (_MOST_DRAWS, min(call.repeats, _MOST_REPEATS))
    learner = "ols" if not trees and _has_few_controls(sample) else call.learner
    widths: list[float] = []
    dfs: list[float] = []
    while len(widths) < _FEWEST_DRAWS or (len(widths) < most and sum(dfs) < _ENOUGH_DF):
        treatment = residuals("treatment_sd") if guessed else sample.treatment
        outcome = (outlook.number("slope") or 0) * treatment + residuals("sd")
        fit = CrossFit(replace(sample, treatment=treatment, outcome=outcome), learner, folds, repeats, seed, workers)
        slope = inference.median_of([repeat.slope for repeat in fit.repeats])
        interval = inference.default_interval(slope, alpha)
        widths.append((interval.upper - interval.lower) / 2)
        dfs.append(slope.df)
    (width, error), df = mean_and_error(widths), float(np.mean(dfs))

    def with_blocks(size: float) -> float:
        ratio = student_above(alpha / 2, max(1, df * size / blocks)) / student_above(alpha / 2, df)
        return width * ratio * math.sqrt(blocks / size)

    size = Size("block", blocks, outlook.fewest(with_blocks, max(FEWEST_BLOCKS, folds)))
    return Prospect(simulation_error=error, size=size, **outlook.status(width, 0.0))
