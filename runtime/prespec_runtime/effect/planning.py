"""An `effect` analysis before its outcomes exist: the real cross-fit, on the frozen design, with made-up residuals."""

import math
from dataclasses import replace

import numpy as np

from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Effect
from prespec_runtime.distributions import student_above
from prespec_runtime.effect import inference
from prespec_runtime.effect.fitting import TREES, CrossFit
from prespec_runtime.effect.folds import FEWEST_BLOCKS
from prespec_runtime.effect.sample import Sample
from prespec_runtime.effect.simulation import Simulation
from prespec_runtime.estimability import is_not_estimable, reason_of
from prespec_runtime.job import in_part
from prespec_runtime.planning import Outlook, mean_and_error
from prespec_runtime.prospects import Prospect, Size

_FEWEST_DRAWS, _MOST_DRAWS, _MOST_WITH_TREES, _MOST_REPEATS = 2, 40, 8, 3
_ENOUGH_DF = 600
"""Draws stop when their degrees of freedom add up to this, which gives the mean width to about 3%."""


def foresee(call: Effect, outlook: Outlook) -> dict[str | None, Prospect]:
    simulation = Simulation(call, outlook)
    outlook.notes[:0] = [" ".join(simulation.notes)]
    job, points = simulation.job, simulation.points
    whole = points.sample()

    found = {}
    with job.context.progress(call.name, len(job.parts)) as advance:
        for part in job.parts:
            try:
                with in_part(call, part):
                    sample = whole.weighted(part.members, points.block_weights)
                    found[part.level] = _prospect(simulation, sample, part.alpha, outlook)
            except PrespecError as error:
                if part.level is None or not is_not_estimable(error):
                    raise
                found[part.level] = Prospect(notes=[f"It would not be estimable. {reason_of(error)}"])
            found[part.level].rows = len(whole.rows[part.members])
            advance(1)
    return found


def _has_few_controls(sample: Sample) -> bool:
    """A penalty then changes the width little, and tuning it takes most of the time."""
    apart = len(sample.environment.levels) if sample.environment and sample.drift == "arbitrary" else 1
    columns = apart * (len(sample.numbers) + sum(len(factor.levels) for factor in sample.categories))
    return 4 * columns <= len(sample.block.levels) and 20 * columns <= len(sample.rows)


def _prospect(simulation: Simulation, sample: Sample, alpha: float, outlook: Outlook) -> Prospect:
    call = simulation.call
    seed = outlook.plan.study.seed
    folds = call.folds if isinstance(call.folds, int) else 0
    random = np.random.default_rng([seed, 1])
    blocks = len(sample.block.levels)

    workers = outlook.context.workers
    trees = call.learner in TREES
    most, repeats = (_MOST_WITH_TREES, 1) if trees else (_MOST_DRAWS, min(call.repeats, _MOST_REPEATS))
    learner = "ols" if not trees and _has_few_controls(sample) else call.learner
    widths: list[float] = []
    dfs: list[float] = []
    while len(widths) < _FEWEST_DRAWS or (len(widths) < most and sum(dfs) < _ENOUGH_DF):
        treatment, outcome = simulation.draw(random)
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
