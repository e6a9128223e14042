"""Each model's risk R = Σν(f − τ)², with intervals that hold for all K models together.

With S1, S2 and Λ from the noise's spectrum, and x = ln(2K/α), the loss obeys the noncentral chi-square bounds

    −2√(x(S2 + 2ΛR))  ≤  loss − R − S1  ≤  2√(x(S2 + 2ΛR)) + 2Λx.

The right one holds for sub-Gaussian noise too, and gives the lower end. The left one needs Gaussian noise with exact
variances. Without them the upper end comes from the noise along f − τ alone: √R ≤ √loss + √(2xΛ).
"""

import math
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats
from prespec_runtime.compare.dependence import Spectrum
from prespec_runtime.compare.evidence import Evidence
from prespec_runtime.distributions import chi_square_below_each


class Risks(NamedTuple):
    loss: Floats | None
    risk: Floats | None
    lower: Floats
    upper: Floats
    variances_too_large: bool


def risks(evidence: Evidence, alpha: float) -> Risks:
    observed = evidence.weights * evidence.observed
    nearest, farthest = _extremes(evidence, observed)
    low, high = evidence.sd_low**2, evidence.sd_high**2
    if evidence.df is not None:
        # Half of α buys upper limits for all the variances at once.
        alpha /= 2
        estimated = max(1, int(np.count_nonzero(observed))) * (1 + evidence.is_box)
        inflation = evidence.df / chi_square_below_each(alpha / estimated, evidence.df)
        low, high = low * inflation, high * inflation
    x = math.log(2 * len(nearest) / alpha)
    spectrum = evidence.dependence.spectrum(observed * np.maximum(low, high))
    upper = (np.sqrt(farthest) + math.sqrt(2 * x * spectrum.largest)) ** 2
    too_large = False
    if evidence.is_box:
        # The distance from a box moves by no more than the errors of its two ends.
        ends = (evidence.dependence.spectrum(observed * variances) for variances in (low, high))
        noise = sum(_noise_ceiling(end, math.log(4 / alpha)) for end in ends)
        lower = np.maximum(np.sqrt(nearest) - math.sqrt(noise), 0) ** 2
        lower, upper = np.minimum(lower, upper), np.maximum(lower, upper)
    else:
        lower = lower_end(nearest, spectrum, x)
        if evidence.noise == "gaussian" and evidence.dependence.jointly_gaussian:
            sharper = gaussian_upper_end(nearest, spectrum, x)
            too_large = not (sharper >= 0).all()
            upper = np.where(sharper >= 0, sharper, upper)
    bias = math.sqrt(observed @ np.maximum(evidence.bias_low**2, evidence.bias_high**2))
    if bias:
        lower, upper = np.maximum(np.sqrt(lower) - bias, 0) ** 2, (np.sqrt(upper) + bias) ** 2
    if (unobserved := evidence.weights - observed).any():
        least, most = _extremes(evidence, unobserved)
        return Risks(None, None, lower + least, upper + most, too_large)
    if evidence.is_box:
        return Risks(None, None, lower, upper, too_large)
    variance = evidence.variance if evidence.noise == "subgaussian" else evidence.sd_low**2
    return Risks(nearest, None if variance is None else nearest - observed @ variance, lower, upper, too_large)


def lower_end(loss: Floats, spectrum: Spectrum, x: float) -> Floats:
    excess = loss - spectrum.total - 2 * spectrum.largest * x
    root = excess + 4 * x * spectrum.largest - _reach(np.maximum(excess, 0), spectrum, x)
    return np.where(excess > 2 * math.sqrt(x * spectrum.squares), np.maximum(root, 0), 0.0)


def gaussian_upper_end(loss: Floats, spectrum: Spectrum, x: float) -> Floats:
    """Negative or NaN where the loss is too small for any risk to explain, given these variances."""
    excess = loss - spectrum.total
    with np.errstate(invalid="ignore"):
        return excess + 4 * x * spectrum.largest + _reach(excess, spectrum, x)


def _reach(excess: Floats, spectrum: Spectrum, x: float) -> Floats:
    return 2 * np.sqrt(x * (spectrum.squares + 2 * spectrum.largest * excess + 4 * x * spectrum.largest**2))


def _noise_ceiling(spectrum: Spectrum, x: float) -> float:
    """Σνε² exceeds this with probability at most exp(−x)."""
    return spectrum.total + 2 * math.sqrt(x * spectrum.squares) + 2 * x * spectrum.largest


def _extremes(evidence: Evidence, weights: Floats) -> tuple[Floats, Floats]:
    """Each model's weighted squared distance from the nearest and the farthest points of the intervals."""
    least, most = np.empty((2, len(evidence.forecasts)))
    for k, forecast in enumerate(evidence.forecasts):
        above, below = forecast - evidence.low, evidence.high - forecast
        least[k] = weights @ np.minimum(np.minimum(above, below), 0) ** 2
        most[k] = weights @ np.maximum(np.maximum(above, below), 0) ** 2
    return least, most
