"""Quantiles and random draws.

Importing scipy.special takes a third of a whole run, so the one t quantile that most studies need is worked out here.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from prespec_runtime.arrays import Floats


def normal_above(tail: float) -> float:
    """The value that a standard normal exceeds with this probability."""
    return -NormalDist().inv_cdf(tail)


@lru_cache(maxsize=1024)
def student_above(tail: float, df: float) -> float:
    """For a tail below a half, by Newton's method on the logarithms, in which the tail is concave."""
    t = normal_above(tail)
    if df > 1e5:
        return t + (t**3 + t) / (4 * df) + (5 * t**5 + 16 * t**3 + 3 * t) / (96 * df**2)
    for _ in range(100):
        above = f_tail(t * t, 1, df) / 2
        density = math.exp(-_log_beta(df / 2, 0.5) - (df + 1) / 2 * math.log1p(t * t / df)) / math.sqrt(df)
        step = math.log(above / tail) * above / (t * density)
        t *= math.exp(step)
        if abs(step) < 1e-11:
            break
    return t


def f_tail(statistic: float, df_between: float, df_within: float) -> float:
    odds = statistic * df_between / df_within
    a, b, x, y = df_within / 2, df_between / 2, 1 / (1 + odds), odds / (1 + odds)
    return _incomplete_beta(a, b, x, y) if x < (a + 1) / (a + b + 2) else 1 - _incomplete_beta(b, a, y, x)


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """Regularised, by its continued fraction and Lentz's method. `rest` is 1 − x."""
    if x == 0:
        return 0.0
    value, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, 100_000):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        part = top * x / ((a + term - 1) * (a + term))
        upper, lower = (1 + part / upper) or 1e-300, 1 / ((1 + part * lower) or 1e-300)
        value *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return math.exp(a * math.log(x) + b * math.log(rest) - _log_beta(a, b)) / (a * value)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def student_above_each(tail: float, df: Floats) -> Floats:
    from scipy.special import stdtrit

    distinct, index = np.unique(df, return_inverse=True)
    return np.asarray(-stdtrit(distinct, tail)[index], dtype=np.float64)


def chi_square_below_each(tail: float, df: Floats) -> Floats:
    from scipy.special import gammaincinv

    distinct, index = np.unique(df, return_inverse=True)
    return np.asarray(2 * gammaincinv(distinct / 2, tail)[index], dtype=np.float64)


def generator(seed: int, *stream: int) -> "np.random.RandomState":
    """RandomState is the one generator whose draws numpy promises never to change."""
    return np.random.RandomState([seed >> 32, seed & 0xFFFFFFFF, *stream])
