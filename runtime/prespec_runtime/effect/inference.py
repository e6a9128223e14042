"""Intervals for the slope, from each block's A = Σ ω v̂ ŷ and B = Σ ω v̂².

The estimate is ΣA / J with J = ΣB. A block's score is u = A − θ̂B, and its leverage is h = B / J.
"""

import math
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats
from prespec_runtime.distributions import normal_above, student_above
from prespec_runtime.results.effect import Inverted
from prespec_runtime.results.finding import Estimate, Interval


class Slope(NamedTuple):
    estimate: float
    variance: float
    df: float
    normal_variance: float
    inflation: float


def jackknife(a: Floats, b: Floats, echoes: Floats, ignore_below: float = 1) -> Slope:
    """The delete-one (CR3) variance with Bell and McCaffrey's degrees of freedom, and the plain sandwich.

    Blocks are independent, but their scores are not: each block helped to predict the others. `echoes` has each
    block's Σω echo × (ŷ − θ̂v̂), and −Σ u × echoes estimates the sum of those covariances. It inflates the variance,
    and deflates the degrees of freedom, by the same factor. For a mean learnt from k − 1 other blocks that is k/(k − 1).
    """
    total = b.sum()
    estimate = a.sum() / total
    u, h = (a - estimate * b) / total, b / total
    q = h**2 / (1 - h)
    variance, df = ((u / (1 - h)) ** 2).sum(), 1 / (h @ h + q @ (q.sum() - q))
    inflation = 1 - (u / (1 - h) ** 2) @ echoes / total / variance if variance else 1
    inflation = inflation if inflation >= ignore_below else 1
    return Slope(*map(float, (estimate, variance * inflation, max(df / inflation, 1), u @ u, inflation)))


def median_of(slopes: list[Slope]) -> Slope:
    """Over repeats. Each one's distance from the median is added to its variance."""
    estimates, variances, dfs, normal, inflation = np.array(slopes).T
    middle = np.median(estimates)
    apart = (estimates - middle) ** 2
    return Slope(
        *map(
            float,
            (middle, np.median(variances + apart), np.median(dfs), np.median(normal + apart), np.median(inflation)),
        )
    )


def default_interval(slope: Slope, alpha: float) -> Estimate:
    return Estimate.around(slope.estimate, math.sqrt(slope.variance), student_above(alpha / 2, slope.df))


def normal_interval(slope: Slope, alpha: float) -> Estimate:
    return Estimate.around(slope.estimate, math.sqrt(slope.normal_variance), normal_above(alpha / 2))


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
