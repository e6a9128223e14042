"""Intervals for the slope, from each block's A = Σ ω v̂ ŷ and B = Σ ω v̂².

The estimate is ΣA / J with J = ΣB. A block's score is u = A − θ̂B, and its leverage is h = B / J.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.distributions import normal_above, student_above
from prespec_runtime.results import Estimate, Interval, Inverted

FEW = 10
"""Below this many blocks, an environment's scores are correlated enough to matter."""


class Pooling(NamedTuple):
    """How the blocks' scores are made independent again: summed into clusters, or scaled up at a cost in df."""

    cluster: Indices
    inflation: Floats | float = 1.0
    df_share: float = 1.0
    name: Literal["clustered", "inflated"] | None = None


def pooling(blocks: int, environment: Indices | None) -> Pooling:
    """Learning an environment from its k − 1 other blocks ties their scores, and leaves a variance too small by (k − 1)/k."""
    alone = np.arange(blocks)
    size = np.full(blocks, FEW) if environment is None else np.bincount(environment)[environment]
    if environment is None or not (small := size < FEW).any():
        return Pooling(alone)
    cluster = np.unique(np.where(small, -1 - environment, alone), return_inverse=True)[1]
    if cluster.max() + 1 >= FEW:
        return Pooling(cluster, name="clustered")
    return Pooling(
        alone, np.where(small, size / np.maximum(size - 1, 1), 1), 1 - (small / size).sum() / blocks, "inflated"
    )


class Slope(NamedTuple):
    estimate: float
    variance: float
    df: float
    normal_variance: float


def jackknife(a: Floats, b: Floats, pooled: Pooling) -> Slope:
    """The delete-one (CR3) variance with Bell and McCaffrey's degrees of freedom, and the plain sandwich."""
    total = b.sum()
    estimate = a.sum() / total
    scores = (a - estimate * b) / total
    u, h = sums_by(pooled.cluster, scores), sums_by(pooled.cluster, b) / total
    q = h**2 / (1 - h)
    df = pooled.df_share / (h @ h + q @ (q.sum() - q))
    return Slope(
        float(estimate), float((pooled.inflation * (u / (1 - h)) ** 2).sum()), float(max(df, 1)), float(scores @ scores)
    )


def median_of(slopes: list[Slope]) -> Slope:
    """Over repeats. Each one's distance from the median is added to its variance."""
    estimates, variances, dfs, normal = np.array(slopes).T
    middle = np.median(estimates)
    apart = (estimates - middle) ** 2
    return Slope(*map(float, (middle, np.median(variances + apart), np.median(dfs), np.median(normal + apart))))


def default_interval(slope: Slope, alpha: float) -> Estimate:
    return _around(slope.estimate, math.sqrt(slope.variance), float(student_above(alpha / 2, np.array([slope.df]))[0]))


def normal_interval(slope: Slope, alpha: float) -> Estimate:
    return _around(slope.estimate, math.sqrt(slope.normal_variance), normal_above(alpha / 2))


def _around(estimate: float, se: float, critical: float) -> Estimate:
    return Estimate(estimate, se, estimate - critical * se, estimate + critical * se)


def anderson_rubin(a: Floats, b: Floats, alpha: float) -> Inverted:
    """Every θ with (Σ(A − θB))² ≤ z² Σ(A − θB)². It holds θ̂, and is bounded only if 1/Σh² > z²."""
    estimate, h, c = a.sum() / b.sum(), b / b.sum(), normal_above(alpha / 2) ** 2
    u = (a - estimate * b) / b.sum()
    # In t = θ − θ̂, the set is k2 t² + 2 k1 t + k0 ≤ 0, with k0 ≤ 0.
    k2, k1, k0 = 1 - c * (h @ h), c * (u @ h), -c * (u @ u)
    if (discriminant := k1 * k1 - k2 * k0) <= 0 and k2 <= 0:
        return Inverted("whole line", -math.inf, math.inf)
    if k2 == 0:
        end = float(estimate - k0 / (2 * k1))
        return Inverted("ray", *((-math.inf, end) if k1 > 0 else (end, math.inf)))
    first, second = sorted(float(estimate + (sign * math.sqrt(discriminant) - k1) / k2) for sign in (-1, 1))
    return Inverted("interval", first, second) if k2 > 0 else Inverted("two rays", -math.inf, math.inf, (first, second))


def sensitivity(interval: Estimate, information: float, treatment_error: float, outcome_error: float) -> Interval:
    """Every θ that is within the interval, or within the bias e_q (e_l + |θ| e_q) / J of it."""
    fixed, share = treatment_error * outcome_error / information, treatment_error**2 / information
    if share >= 1:
        return Interval(-math.inf, math.inf)
    lower, upper = interval.lower - fixed, interval.upper + fixed
    return Interval(lower / (1 + math.copysign(share, lower)), upper / (1 - math.copysign(share, upper)))
