"""Seeded simulations: every guarantee holds at its level, for each class of noise and dependence."""

import math
from dataclasses import replace

import numpy as np
import pytest

from prespec_runtime.compare import critical, differences
from prespec_runtime.compare.dependence import Clusters, Correlation, Independent, Shock
from prespec_runtime.compare.evidence import Evidence
from prespec_runtime.compare.noisy import compare_noisy

UNITS, RUNS, ALPHA = 24, 1000, 0.1
NAMES = ["a", "b", "c"]
CLUSTER = np.arange(UNITS) // 4
DECAYING = 0.7 ** np.abs(np.subtract.outer(np.arange(UNITS), np.arange(UNITS)))
DEPENDENCE = {
    "independent": (Independent(), np.eye(UNITS)),
    "clusters": (Clusters(CLUSTER), np.eye(6)[CLUSTER]),
    "shock": (Shock(0.3), np.hstack([math.sqrt(0.7) * np.eye(UNITS), np.full((UNITS, 1), math.sqrt(0.3))])),
    "correlation": (Correlation(DECAYING), np.linalg.cholesky(DECAYING)),
    "arbitrary": (Clusters(0 * CLUSTER), np.ones((UNITS, 1))),
}


@pytest.fixture(autouse=True)
def simulate_the_critical_value_once(monkeypatch):
    """It depends on the design alone, which stays the same from run to run."""
    known = []

    def once(*arguments, compute=critical.critical_values):
        known[:] = known or [compute(*arguments)]
        return known[0]

    monkeypatch.setattr(differences.critical, "critical_values", once)


def design(noise, dependence):
    """Nearly tied models whose gaps keep their sign, which is the worst direction for dependence."""
    rng = np.random.default_rng(5)
    truth, weights, sd = rng.normal(size=UNITS), rng.uniform(0.5, 2, UNITS), rng.uniform(0.5, 1.5, UNITS)
    forecasts = truth + np.array([[1.0], [-1.0], [0.0]]) + rng.normal(size=(3, UNITS)) * [[0.2], [0.2], [1.0]]
    zero, everyone = np.zeros(UNITS), np.ones(UNITS, bool)
    return truth, Evidence(
        forecasts, weights / weights.sum(), truth, truth, sd, sd, zero, zero, everyone, False, noise, dependence
    )


def coverage(truth, evidence, draw):
    risk = (evidence.forecasts - truth) ** 2 @ evidence.weights
    rng, held = np.random.default_rng(6), []
    for _ in range(RUNS):
        found = compare_noisy("x", NAMES, draw(rng), ALPHA, 0).finding
        pairs = [(found.pairs[NAMES[k]][NAMES[j]], risk[k] - risk[j]) for k, j in ((0, 1), (0, 2), (1, 2))]
        models = list(zip(found.models.values(), risk, strict=True))
        held.append(
            [
                all(pair.lower <= value <= pair.upper for pair, value in pairs),
                all(model.lower <= value <= model.upper for model, value in models),
                NAMES[risk.argmin()] in found.best_set
                and all(value - risk.min() <= model.regret for model, value in models),
            ]
        )
    rates = np.mean(held, axis=0)
    assert rates.min() >= 1 - ALPHA - 2.5 * math.sqrt(ALPHA * (1 - ALPHA) / RUNS), rates
    return rates


@pytest.mark.parametrize("dependence", DEPENDENCE)
@pytest.mark.parametrize("noise", ["gaussian", "subgaussian", "estimated"])
def test_noise_and_dependence(noise, dependence):
    declared, factor = DEPENDENCE[dependence]
    truth, evidence = design(noise, declared)

    def draw(rng):
        shocks = (
            rng.choice([-1.0, 1.0], factor.shape[1]) if noise == "subgaussian" else rng.normal(size=factor.shape[1])
        )
        observed = truth + evidence.sd_low * (factor @ shocks)
        sd = evidence.sd_low * (np.sqrt(rng.chisquare(500, UNITS) / 500) if noise == "estimated" else 1)
        return replace(evidence, low=observed, high=observed, sd_low=sd, sd_high=sd)

    rates = coverage(truth, evidence, draw)
    if noise == "gaussian" and dependence in ("independent", "correlation"):
        assert rates[0] < 1 - ALPHA / 2, "the simulated critical value should be nearly exact"


@pytest.mark.parametrize("df", [1, 3])
def test_few_degrees_of_freedom_with_one_dominant_unit(df):
    truth, evidence = design("estimated", Independent())
    evidence = replace(evidence, weights=np.r_[0.977, np.full(UNITS - 1, 0.001)], df=np.full(UNITS, float(df)))

    def draw(rng):
        observed, sd = rng.normal(truth, evidence.sd_low), evidence.sd_low * np.sqrt(rng.chisquare(df, UNITS) / df)
        return replace(evidence, low=observed, high=observed, sd_low=sd, sd_high=sd)

    coverage(truth, evidence, draw)


def test_bias_at_its_limit_and_units_without_a_benchmark():
    truth, evidence = design("gaussian", Independent())
    seen = np.arange(UNITS) > 2
    sd = evidence.sd_low * seen / 4
    evidence = replace(evidence, sd_low=sd, sd_high=sd, observed=seen, bias_low=-0.1 * seen, bias_high=0.5 * seen)

    def draw(rng):
        observed = rng.normal(truth + evidence.bias_high, sd)
        return replace(evidence, low=observed - 0.3 * ~seen, high=observed)

    coverage(truth, evidence, draw)


@pytest.mark.parametrize("width", [0, 0.1, 2])
def test_noisy_boxes_with_the_truth_at_an_end(width):
    truth, evidence = design("gaussian", Independent())
    evidence = replace(evidence, is_box=True, sd_high=evidence.sd_low / 2)

    def draw(rng):
        return replace(
            evidence, low=rng.normal(truth, evidence.sd_low), high=rng.normal(truth + width, evidence.sd_high)
        )

    coverage(truth, evidence, draw)


def test_the_corrected_risk_is_unbiased_and_the_squared_noise_cancels():
    truth, evidence = design("gaussian", Independent())
    risk = (evidence.forecasts - truth) ** 2 @ evidence.weights
    contrast = 2 * evidence.weights * (evidence.forecasts[0] - evidence.forecasts[1])
    errors = []
    for noise in np.random.default_rng(7).normal(size=(RUNS, UNITS)) * evidence.sd_low:
        found = compare_noisy("x", NAMES, replace(evidence, low=truth + noise, high=truth + noise), ALPHA, 0).finding
        assert found.pairs["a"]["b"].estimate - (risk[0] - risk[1]) == pytest.approx(-contrast @ noise)
        errors.append(found.models["a"].risk - risk[0])
    assert abs(np.mean(errors)) < 3 * np.std(errors) / math.sqrt(RUNS)
