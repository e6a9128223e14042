"""Critical values: two-sided for all P pairs at once, and one-sided for one model against its K − 1 rivals."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from prespec_runtime.arrays import Array, Floats
from prespec_runtime.compare.evidence import Evidence
from prespec_runtime.distributions import generator, normal_above

DRAWS = 100_000
_SURE = 3.09
"""The simulated quantile is taken this many of its standard errors high, so it is too low for one seed in 1,000."""


class Critical(NamedTuple):
    method: Literal["union", "simulated", "bonferroni"]
    pairs: float
    best: Floats
    """One for each model."""


def tails(models: int, alpha: float) -> tuple[float, float]:
    """Bonferroni's probability for one tail: among all pairs, and among one model's rivals."""
    return alpha / max(2, models * (models - 1)), alpha / max(1, models - 1)


def union_value(tail: float) -> float:
    """Finite-sample under sub-Gaussian noise: P(error > c√V) ≤ exp(−c²/2)."""
    return math.sqrt(-2 * math.log(tail))


def critical_values(evidence: Evidence, alpha: float, seed: int) -> Critical:
    models = len(evidence.forecasts)
    pairs, best = tails(models, alpha)
    if evidence.noise == "subgaussian" or not evidence.dependence.jointly_gaussian:
        return Critical("union", union_value(pairs), np.full(models, union_value(best)))
    cap = Critical("bonferroni", normal_above(pairs), np.full(models, normal_above(best)))
    if models <= 2 or evidence.is_box:
        return cap
    loadings = evidence.forecasts - evidence.forecasts[0]
    loadings *= evidence.weights * evidence.sd_low
    if (white := evidence.dependence.whiten(loadings)) is None:
        return cap
    worst = _worst_standardised_errors(white, seed)
    every_pair = np.clip(_upper_quantile(worst.max(axis=0), alpha), normal_above(alpha / 2), cap.pairs)
    return Critical(
        "simulated", float(every_pair), np.clip(_upper_quantile(worst, alpha), normal_above(alpha), cap.best)
    )


def _worst_standardised_errors(loadings: Floats, seed: int) -> Array:
    """For each model and draw, the greatest standardised error of its differences from the others.

    The errors live in K dimensions. The symmetric root of their covariance is the same in any order of the units,
    and finding it through QR keeps the digits of two models that nearly agree.
    """
    models = len(loadings)
    blocks = [np.linalg.qr(loadings[:, at : at + 2**14].T, mode="r") for at in range(0, loadings.shape[1], 2**14)]
    _, sizes, axes = np.linalg.svd(np.vstack(blocks), full_matrices=False)
    root = (axes.T * sizes) @ axes
    worst = np.empty((models, DRAWS), np.float32)
    for model in range(models):
        directions = root[model] - root
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        directions /= np.where(lengths > 1e-13 * sizes[0], lengths, np.inf)
        np.max(directions.astype(np.float32) @ _draws(models, seed), axis=0, out=worst[model])
    return worst


@lru_cache(maxsize=1)
def _draws(models: int, seed: int) -> Array:
    return generator(seed).standard_normal((models, DRAWS)).astype(np.float32)


def _upper_quantile(draws: Array, alpha: float) -> Floats:
    rank = math.ceil(DRAWS * (1 - alpha) + _SURE * math.sqrt(DRAWS * alpha * (1 - alpha)))
    if rank >= DRAWS:
        return np.full(draws.shape[:-1], np.inf)
    return np.partition(draws, rank, axis=-1)[..., rank].astype(np.float64)
