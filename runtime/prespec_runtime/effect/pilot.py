"""The residuals of a pilot: a file or frame with outcomes, given in the place of one of the study's tables."""

import math
from dataclasses import replace

import numpy as np

from prespec_compiler.plan import Effect
from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.effect.fitting import TREES, CrossFit
from prespec_runtime.effect.noise import PilotNoise
from prespec_runtime.effect.panel import Panel
from prespec_runtime.effect.points import Points
from prespec_runtime.job import Job
from prespec_runtime.planning import Outlook

_REFITS = 5


def has_pilot(call: Effect, outlook: Outlook) -> bool:
    """Whether outcomes were read. A column that is not frozen is read only from a pilot."""
    frame = outlook.frame
    stored = [name for name in frame.ancestors(call.outcome) if name in frame.homes]
    is_frozen = all(frame.homes[name][0].sources[name].spec.frozen for name in stored)
    return not is_frozen and not outlook.unknown(call.outcome)


def pilot_noise(call: Effect, panel: Panel, points: Points, job: Job) -> PilotNoise:
    """What the study's own analysis leaves of the pilot's outcome, ready to resample."""
    selection = job.selection
    present = ~selection.among(selection.frame.value(call.outcome).absent)
    whole = points.sample()
    sample = whole.weighted(np.flatnonzero(present), points.block_weights)
    folds = call.folds if isinstance(call.folds, int) else 0

    def fitted(outcome: Floats) -> CrossFit:
        return CrossFit(replace(sample, outcome=outcome), call.learner, folds, 1, job.seed, job.context.workers)

    fit = fitted(selection.numbers(call.outcome, present))
    residuals = np.where(present, 0.0, np.nan)
    residuals[fit.sample.rows] = _with_leverage_restored(fit)
    noise = PilotNoise.of(panel, residuals)

    # Out-of-fold residuals hold the learner's error, which each simulated fit would add a second time.
    random = np.random.default_rng([job.seed, 3])
    refits = 1 if call.learner in TREES else _REFITS
    refitted = float(np.mean([_mean_square(fitted(noise.draw(random))) for _ in range(refits)]))
    scale = math.sqrt(_mean_square(fit) / refitted) if refitted else 1.0
    return replace(noise, residuals=scale * noise.residuals)


def _residuals(fit: CrossFit) -> Floats:
    treatment, outcome = fit.residuals
    residuals: Floats = outcome - fit.repeats[0].slope.estimate * treatment
    return residuals


def _mean_square(fit: CrossFit) -> float:
    return float(fit.sample.weights @ _residuals(fit) ** 2)


def _with_leverage_restored(fit: CrossFit) -> Floats:
    """The residuals, adjusted as in Bell and McCaffrey's CR2: a block pulls the slope towards itself, and so hides error."""
    block, treatment, residuals = fit.sample.block.codes, fit.residuals[0], _residuals(fit)
    weighted = fit.sample.weights * treatment
    information = sums_by(block, weighted * treatment)
    scores = sums_by(block, weighted * residuals)

    own_slopes = scores / np.where(information > 0, information, 1)
    growth = 1 / np.sqrt(1 - information / information.sum()) - 1
    adjusted: Floats = residuals + (growth * own_slopes)[block] * treatment
    return adjusted
