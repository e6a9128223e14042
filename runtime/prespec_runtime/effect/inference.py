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
    """`variance` and `df` have the cross-fitting correction, whose factor is `inflation`."""

    estimate: float
    variance: float
    df: float
    normal_variance: float
    inflation: float
    cr3_variance: float
    cr3_df: float


def jackknife(a: Floats, b: Floats, out_of_fold: Floats, in_sample: Floats) -> Slope:
    """The CR3 variance with Bell and McCaffrey's (2002) degrees of freedom, corrected for cross-fitting.

    Blocks are independent, but their scores are not: each block helped to predict the others. A row's error enters
    the estimate with the weight ω(v̂ − echo), where CR3 takes it to be ωv̂. `out_of_fold` and `in_sample` are each block's
    sum of that weight times a residual of Y − θ̂D: the one out of fold, which is larger than the error, and the one from
    the mean of all the folds' fits, which is smaller. Their product estimates the block's share of the variance, as
    in the leave-out estimator of Kline, Saggio and Sølvsten (2020).

    The correction never lowers the variance. It divides the degrees of freedom by the factor that it raises it by.
    """
    information = b.sum()
    estimate = a.sum() / information
    scores = (a - estimate * b) / information
    leverage = b / information

    cr3_variance = float(((scores / (1 - leverage)) ** 2).sum())
    q = leverage**2 / (1 - leverage)
    cr3_df = float(1 / (leverage @ leverage + q @ (q.sum() - q)))

    corrected = float((out_of_fold * in_sample / (information - b) ** 2).sum())
    inflation = max(corrected / cr3_variance, 1.0) if cr3_variance else 1.0
    return Slope(
        estimate=float(estimate),
        variance=cr3_variance * inflation,
        df=max(cr3_df / inflation, 1.0),
        normal_variance=float(scores @ scores),
        inflation=inflation,
        cr3_variance=cr3_variance,
        cr3_df=max(cr3_df, 1.0),
    )


def median_of(slopes: list[Slope]) -> Slope:
    """The median over repeats, with each one's squared distance from it added to its variances.

    This is the rule of Chernozhukov and others (2018).
    """
    middle = np.median([slope.estimate for slope in slopes])
    widened = []
    for slope in slopes:
        distance = float(slope.estimate - middle) ** 2
        widened.append(
            slope._replace(
                variance=slope.variance + distance,
                normal_variance=slope.normal_variance + distance,
                cr3_variance=slope.cr3_variance + distance,
            )
        )
    return Slope(*np.median(widened, axis=0).tolist())


def default_interval(slope: Slope, alpha: float) -> Estimate:
    return Estimate.around(slope.estimate, math.sqrt(slope.variance), student_above(alpha / 2, slope.df))


def cr3_interval(slope: Slope, alpha: float) -> Estimate:
    return Estimate.around(slope.estimate, math.sqrt(slope.cr3_variance), student_above(alpha / 2, slope.cr3_df))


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
