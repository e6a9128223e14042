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
    """An estimate with its variances. The default interval uses `variance` and `df`."""

    estimate: float
    normal_variance: float
    cr3_variance: float
    cr3_df: float
    cross_fit_variance: float
    """The variance that allows for each block's part in predicting the others."""

    @property
    def inflation(self) -> float:
        """The factor by which the correction for cross-fitting raises the CR3 variance. It never lowers it."""
        return max(self.cross_fit_variance / self.cr3_variance, 1.0) if self.cr3_variance else 1.0

    @property
    def variance(self) -> float:
        return self.cr3_variance * self.inflation

    @property
    def df(self) -> float:
        return max(self.cr3_df / self.inflation, 1.0)


def jackknife(a: Floats, b: Floats, out_of_fold: Floats, in_sample: Floats) -> Slope:
    """The CR3 variance with Bell and McCaffrey's (2002) degrees of freedom, and the cross-fit variance.

    Blocks are independent, but their scores are not: each block helped to predict the others. A row's error enters
    the estimate with the weight ω(v̂ − echo), where CR3 takes it to be ωv̂. `out_of_fold` and `in_sample` are each block's
    sum of that weight times a residual of Y − θ̂D: the one out of fold, which is larger than the error, and the one from
    the mean of all the folds' fits, which is smaller. Their product estimates the block's share of the variance, as
    in the leave-out estimator of Kline, Saggio and Sølvsten (2020).
    """
    information = b.sum()
    estimate = a.sum() / information
    scores = (a - estimate * b) / information
    leverage = b / information

    cr3_variance = float(((scores / (1 - leverage)) ** 2).sum())
    q = leverage**2 / (1 - leverage)
    cr3_df = float(1 / (leverage @ leverage + q @ (q.sum() - q)))

    return Slope(
        estimate=float(estimate),
        normal_variance=float(scores @ scores),
        cr3_variance=cr3_variance,
        cr3_df=max(cr3_df, 1.0),
        cross_fit_variance=float((out_of_fold * in_sample / (information - b) ** 2).sum()),
    )


def median_of(slopes: list[Slope]) -> Slope:
    """The median over repeats, with each one's variances adjusted by its squared distance from that median.

    The distance is added to the normal and CR3 variances, which leave out the noise of the draw of the folds. This is the
    rule of Chernozhukov and others (2018). It is taken from the cross-fit variance, which is that of a single draw: by the
    law of total variance, what the repeats differ by is the part of it that combining them removes.
    """
    middle = np.median([slope.estimate for slope in slopes])
    adjusted = []
    for slope in slopes:
        distance = float(slope.estimate - middle) ** 2
        adjusted.append(
            slope._replace(
                normal_variance=slope.normal_variance + distance,
                cr3_variance=slope.cr3_variance + distance,
                cross_fit_variance=slope.cross_fit_variance - distance,
            )
        )
    return Slope(*np.median(adjusted, axis=0).tolist())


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
