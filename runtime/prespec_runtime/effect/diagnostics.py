"""How well the conditions behind the interval seem to hold."""

import numpy as np

from prespec_compiler.diagnostics import listing
from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.distributions import f_tail
from prespec_runtime.effect.fitting import CrossFit, Repeat
from prespec_runtime.effect.sample import crossed
from prespec_runtime.results.effect import EffectFinding, Influence
from prespec_runtime.tables.selection import Factor

SHARP_CONSTANT, PAPER_CONSTANT = 0.4496, 1 / 16
"""With m blocks of copies, no method has a mean squared error below this times σ² / (m κ) for every slope."""
_MOST_INFLUENTIAL, _BINS, _FEW = 12, 30, 10
_MOST_REFITTED = 5
"""Each costs as much as a repeat."""


def influence(fit: CrossFit, repeat: Repeat, *, refit: bool) -> list[Influence]:
    """The blocks whose residuals move this repeat's estimate most. If `refit`, the first few are left out in full."""
    leverage = repeat.b / repeat.b.sum()
    shift = (repeat.slope.estimate * repeat.b - repeat.a) / repeat.b.sum() / (1 - leverage)
    # Rounding keeps the order of two blocks that tie, at zero too, the same on every machine.
    sizes = np.round(np.abs(shift) / (np.abs(shift).max() or 1), 8)
    order = np.argsort(-sizes, kind="stable")[:_MOST_INFLUENTIAL]

    slopes = fit.slopes_without(repeat, order[:_MOST_REFITTED]) if refit else {}
    return [
        Influence(
            block=fit.sample.block.levels[at],
            shift=float(shift[at]),
            leverage=float(leverage[at]),
            refitted=slopes[at] - repeat.slope.estimate if at in slopes else None,
        )
        for at in order.tolist()
    ]


def binned_residuals(weights: Floats, residuals: Floats) -> list[tuple[float, float]]:
    """Means in equally spaced bins of the treatment's residual. With few rows, a bin may hold just one."""
    treatment, outcome = residuals
    spread = np.sqrt(weights @ treatment**2) or 1
    code = np.clip((treatment / spread + 2.5) * _BINS / 5 + 0.37, 0, _BINS - 1).astype(np.intp)
    totals = sums_by(code, weights)
    # A bin with exactly 1% of the weight is common, and rounding must not decide whether it is shown.
    shown = totals > 0.01 + 1e-9
    return list(
        zip(
            *((sums_by(code, weights * row)[shown] / totals[shown]).tolist() for row in (treatment, outcome)),
            strict=True,
        )
    )


def predicts_both_residuals(fit: CrossFit, factor: Factor) -> bool:
    """An F test at 1% for each, on the means of each level within each block."""
    cells, weights = crossed(factor, fit.sample.block), fit.sample.weights
    level, levels = factor.of_each(cells), len(factor.levels)
    if not 2 <= levels <= len(level) / 2:
        return False

    def tail(residuals: Floats, loss: float) -> float:
        means = sums_by(cells.codes, weights * residuals) / sums_by(cells.codes, weights)
        fitted = (sums_by(level, means) / np.bincount(level))[level]
        between, within = ((fitted - means.mean()) ** 2).sum(), ((means - fitted) ** 2).sum()
        if between <= 1e-12 * len(level) * loss:
            return 1.0
        return f_tail(
            between / (levels - 1) / max(within / (len(level) - levels), 1e-300), levels - 1, len(level) - levels
        )

    losses = float(fit.repeats[0].b.sum()), fit.repeats[0].outcome_loss
    return all(tail(residuals, loss) < 0.01 for residuals, loss in zip(fit.residuals, losses, strict=True))


def warnings(
    found: EffectFinding, predictive: list[str], unwatched: tuple[str, ...], trends: tuple[str, ...], saturated: bool
) -> list[str]:
    out = [
        f"{name} predicts both the treatment's and the outcome's residuals, so `drift none` may give a false slope. "
        f"Consider `drift additive across {name}`."
        for name in predictive
    ]
    out += [
        f"{name} has too many levels in the blocks to check, in a table in pieces, whether it predicts both residuals."
        for name in unwatched
    ]
    if found.blocks < _FEW:
        out.append(
            f"With {found.blocks} blocks the interval may cover less often than stated: it was tested from {_FEW} up."
        )
    if saturated:
        out.append(
            "A training set has as many controls and fixed effects as rows, so the interval was widened. It assumes that "
            "few of the controls matter, which the data cannot prove. `nuisance_error` shows what a failure would cost."
        )
    # A share such as 3/10 or 1/8 must read the same whatever its last digit.
    weight, leverage = round(found.largest_weight, 9), round(found.largest_leverage, 9)
    if leverage > 0.3 or (weight > 0.3 and found.blocks >= _FEW):
        out.append(
            f"One block dominates: the greatest share of the weight is {weight:.0%}, and that of the "
            f"treatment's residual variation is {leverage:.0%}."
        )
    for noun, r2 in (("treatment", found.treatment_r2), ("outcome", found.outcome_r2)):
        if r2 < -1e-9:
            out.append(
                f"Out of fold, the {noun} is predicted worse than by its mean (R² = {r2:.2g}). The learner adds noise."
            )
    if found.treatment_r2 > 0.99:
        out.append(
            "The controls leave less than 1% of the treatment's variance, so small errors of the learner can bias the slope."
        )
    typical = float(np.median([repeat.se for repeat in found.repeats]))
    # The median of the repeats has about this error from the draw of the folds.
    if 1.25 * found.spread / len(found.repeats) ** 0.5 > typical / 4 + 1e-9 * abs(found.estimate):
        estimates = [repeat.estimate for repeat in found.repeats]
        out.append(
            f"The estimate is not stable: it runs from {min(estimates):.3g} to {max(estimates):.3g} with the draw of the folds, "
            "so another seed could give another answer. Use more repeats, or fewer controls."
        )
    if found.redundant:
        out.append(
            f"These controls add nothing to the others, and were dropped: {listing(found.redundant, '', most=20)}."
        )
    return out + [
        f"The control {name} is a key, and is fitted as a trend. `absorb {name}` was probably meant." for name in trends
    ]
