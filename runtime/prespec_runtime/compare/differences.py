"""Simultaneous intervals for the differences in risk, D_kl = R_k − R_l.

D_kl = Σν(f_k² − f_l²) − Σaτ with a = 2ν(f_k − f_l), so the noise enters linearly and its square cancels. The upper
end takes each unit's lower end where a > 0, a choice that depends on the forecasts alone.

Every table here is K × K and speaks of upper ends. The lower end of D_kl is minus the upper end of D_lk.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from prespec_runtime.arrays import Floats
from prespec_runtime.compare import critical
from prespec_runtime.compare.evidence import Evidence
from prespec_runtime.distributions import student_above_each

_ROUNDING = 2.0**-47
_BLOCK = 2**17
_UNITS_IN_CACHE = 2**12


@dataclass(frozen=True)
class Differences:
    estimate: Floats
    plain: Floats
    """The upper end before noise and bias."""
    bias: Floats
    exposure: Floats
    """Σ|a|: what one unit of bias in every benchmark adds."""
    radius: Floats
    best_radius: Floats
    """At [k, l], the one-sided radius with model l's critical value."""
    paper_radius: Floats
    method: Literal["union", "simulated", "bonferroni", "banerjee"]
    critical_value: float | None


def differences(evidence: Evidence, alpha: float, seed: int) -> Differences:
    models, units = evidence.forecasts.shape
    (estimate, shift), moves = np.zeros((2, models, models)), np.zeros((3, models, models))
    middle = (evidence.low + evidence.high) / 2
    sizes = np.stack(
        [(evidence.high - evidence.low) / 2, (evidence.bias_high - evidence.bias_low) / 2, evidence.observed]
    )
    central_bias = (evidence.bias_low + evidence.bias_high) / 2
    for own in (slice(first, first + _UNITS_IN_CACHE) for first in range(0, units, _UNITS_IN_CACHE)):
        forecasts = evidence.forecasts[:, own]
        for k, rivals, a in _contrasts(forecasts, evidence.weights[own]):
            estimate[k, rivals] += np.einsum("ij,ij->i", a, forecasts[rivals] + (forecasts[k] - 2 * middle[own])) / 2
            shift[k, rivals] += a @ central_bias[own]
            moves[:, k, rivals] += sizes[:, own] @ np.abs(a, out=a).T
    width, bias, exposure = moves
    estimate, shift = estimate - estimate.T, shift - shift.T
    plain = estimate + width + width.T + _rounding(evidence)
    spread = _spread(evidence, np.ones(units))
    pairs, best = critical.tails(models, alpha)
    common = estimate, plain, shift + bias + bias.T, exposure + exposure.T
    paper = critical.union_value(pairs) * spread
    if evidence.df is not None:
        # Banerjee: each unit's standard error is scaled by its own t quantile before they are combined.
        radii = (_spread(evidence, student_above_each(tail, evidence.df)) for tail in (pairs, best))
        return Differences(*common, next(radii), next(radii), paper, "banerjee", None)
    values = critical.critical_values(evidence, alpha, seed)
    return Differences(*common, values.pairs * spread, values.best * spread, paper, values.method, values.pairs)


def best_set_and_regret(upper: Floats) -> tuple[list[int], Floats]:
    """The models that no rival beats, and a bound on each model's regret, from one-sided upper ends.

    If the K − 1 inequalities against a true best model hold, it is in the set, and so bounds every regret.
    """
    members = np.flatnonzero((upper >= 0).all(axis=0)).tolist() or list(range(len(upper)))
    return members, np.maximum(upper[:, members].max(axis=1), 0)


def _contrasts(forecasts: Floats, weights: Floats) -> Iterator[tuple[int, slice, Floats]]:
    """a for each model against the later ones, a few rivals at a time so that memory stays linear."""
    models, units = forecasts.shape
    step, doubled = max(1, _BLOCK // units), 2 * weights
    for k in range(models):
        for first in range(k + 1, models, step):
            rivals = slice(first, first + step)
            a = forecasts[k] - forecasts[rivals]
            a *= doubled
            yield k, rivals, a


def _spread(evidence: Evidence, factor: Floats) -> Floats:
    """√V of each upper end."""
    variance = np.zeros((len(evidence.forecasts),) * 2)
    low, high = evidence.sd_low * factor, evidence.sd_high * factor
    for k, rivals, a in _contrasts(evidence.forecasts, evidence.weights):
        if evidence.is_box:
            variance[k, rivals] = evidence.dependence.variance(a * np.where(a > 0, low, high))
            variance[rivals, k] = evidence.dependence.variance(a * np.where(a > 0, high, low))
        else:
            variance[k, rivals] = variance[rivals, k] = evidence.dependence.variance(np.multiply(a, low, out=a))
    return np.sqrt(variance)


def _rounding(evidence: Evidence) -> Floats:
    """An allowance for floating point, so that a tie, or a model and a rounded copy of it, never gives a winner."""
    forecasts, low, high = evidence.forecasts, evidence.low, evidence.high
    bias = np.maximum(np.abs(evidence.bias_low), np.abs(evidence.bias_high))
    size = np.maximum(np.abs(low), np.abs(high)) + bias
    each = np.array(
        [evidence.weights @ ((np.abs(f) + size) * (np.abs(f - low) + np.abs(f - high) + bias)) for f in forecasts]
    )
    counted = evidence.weights > 0
    identity = np.array([hash((f[counted] + 0.0).tobytes()) for f in forecasts])
    allowance: Floats = _ROUNDING * (each[:, None] + each) * (identity[:, None] != identity)
    return allowance
