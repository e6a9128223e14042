"""Quantiles and random draws. scipy is imported only by those that need it."""

from statistics import NormalDist

import numpy as np

from prespec_runtime.arrays import Floats


def normal_above(tail: float) -> float:
    """The value that a standard normal exceeds with this probability."""
    return -NormalDist().inv_cdf(tail)


def student_above(tail: float, df: Floats) -> Floats:
    from scipy.special import stdtrit

    distinct, index = np.unique(df, return_inverse=True)
    return np.asarray(-stdtrit(distinct, tail)[index], dtype=np.float64)


def chi_square_below(tail: float, df: Floats) -> Floats:
    from scipy.special import gammaincinv

    distinct, index = np.unique(df, return_inverse=True)
    return np.asarray(2 * gammaincinv(distinct / 2, tail)[index], dtype=np.float64)


def generator(seed: int, *stream: int) -> "np.random.RandomState":
    """RandomState is the one generator whose draws numpy promises never to change."""
    return np.random.RandomState([seed >> 32, seed & 0xFFFFFFFF, *stream])


def f_tail(statistic: float, df_between: int, df_within: int) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(df_between, df_within, statistic))
