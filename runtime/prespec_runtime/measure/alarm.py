"""An alarm for the model's errors growing, which stays valid however often it is looked at.

The first labels give an upper limit on the mean disagreement, at half of the error rate. Each later label is a bet
against that limit. The bets start at every time t with the weight 1/(t(t+1)), so their total is a supermartingale, and by
Ville's inequality it ever reaches 2/α with probability at most α/2.
"""

import math
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats

BETS = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.8])


class Watch(NamedTuple):
    limit: float
    evidence: float
    """The greatest total so far."""
    alarm_at: int | None


def watch(disagreement: Floats, baseline: int, alpha: float, *, added: float = 0.0, factor: float = 1.0) -> Watch:
    """Disagreements are in [0, 1] and in order. The declared drift may raise their mean by `added`, or by `factor`."""
    limit = min(1.0, factor * upper_limit(float(disagreement[:baseline].mean()), baseline, alpha / 2) + added)
    later = disagreement[baseline:]
    t = np.arange(1, len(later) + 1)
    growth = np.cumsum(np.log1p(BETS[:, None] * (later - limit) / limit), axis=1)
    before = np.hstack([np.zeros((len(BETS), 1)), growth[:, :-1]])
    wealth = growth + np.logaddexp.accumulate(-np.log(t * (t + 1.0)) - before, axis=1)
    evidence = np.exp(np.minimum(wealth, 200)).mean(axis=0) + 1 / (t + 1)
    crossed = np.flatnonzero(evidence >= 2 / alpha)
    return Watch(limit, float(evidence.max()), baseline + int(crossed[0]) if len(crossed) else None)


def among_audited(epsilon: float, favour: tuple[float, float], expected_labels: float) -> float:
    """The most that moving ε of the corpus's weight adds to a mean over audited rows, which favour some rows.

    `favour` is the range of a row's probability over its weight.
    """
    least, most = favour
    return epsilon * most / max(least, expected_labels - epsilon * (most - least))


def upper_limit(mean: float, count: int, alpha: float) -> float:
    """For the true mean of values in [0, 1], by Chernoff's bound."""
    low, high = mean, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        divergence = sum(p * math.log(p / q) for p, q in ((mean, middle), (1 - mean, 1 - middle)) if p > 0)
        low, high = (middle, high) if count * divergence < -math.log(alpha) else (low, middle)
    return high
