"""The learners against scikit-learn, the intervals against worked values, and seeded coverage."""

import math

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, Ridge

from panels import SLOPE, draw, interval
from prespec_runtime.effect import diagnostics, inference, linear
from prespec_runtime.effect.ensembles import Ensemble, Fold
from prespec_runtime.results.finding import Estimate

A = np.array([1.2, 0.4, 2.5, 0.9, 3.1, 0.2, 1.6, 1.1])
B = np.array([1, 0.5, 2, 1, 2.5, 0.5, 1, 1.5])


def test_worked_values():
    slope, inverted = inference.jackknife(A, B, 0 * A), inference.anderson_rubin(A, B, 0.05)
    found = (
        slope.estimate,
        math.sqrt(slope.normal_variance),
        math.sqrt(slope.variance),
        slope.df,
        inverted.lower,
        inverted.upper,
    )
    assert found == pytest.approx((1.1, 0.097980, 0.114373, 5.295674, 0.700792, 1.339715), abs=1e-6)


def test_the_inverted_set_is_what_its_test_accepts():
    rng, grid, shapes = np.random.default_rng(0), np.linspace(-30, 30, 601), set()
    for _ in range(200):
        a, b = rng.normal(1, 2, 6), rng.lognormal(0, 0.8, 6)
        found, scores = inference.anderson_rubin(a, b, 0.05), a - grid[:, None] * b
        inside = (
            (found.lower <= grid)
            & (grid <= found.upper)
            & ~((found.gap[0] < grid) & (grid < found.gap[1]) if found.gap else grid > 99)
        )
        assert (inside == (scores.sum(axis=1) ** 2 <= 1.959963985**2 * (scores**2).sum(axis=1))).all()
        shapes.add(found.shape)
    assert shapes == {"interval", "two rays", "whole line"}


@pytest.mark.parametrize("centre", [-3, 0.1, 3])
def test_each_end_of_the_sensitivity_interval_is_one_bias_away(centre):
    found = inference.sensitivity(Estimate(centre, 1, centre - 1, centre + 1), 2, 0.5, 0.3)
    for end in (found.lower, found.upper):
        assert abs(end - centre) == pytest.approx(1 + 0.5 * (0.3 + abs(end) * 0.5) / 2)
    assert inference.sensitivity(Estimate(0, 1, -1, 1), 2, 1.5, 0).upper == math.inf


@pytest.mark.parametrize("error", [-1e-15, 1e-15])
def test_rounding_does_not_decide_which_bins_are_shown(error):
    residuals = np.array([[-3.0, 1.0], [5.0, 2.0]])
    assert diagnostics.binned_residuals(np.array([0.01 + error, 0.99]), residuals) == [pytest.approx((1, 2))]


@pytest.mark.parametrize("columns", [5, 60])
def test_paths_agree_with_scikit_learn(columns):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(40, columns)) + rng.normal(size=(40, 1))
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), x[:, :2] + rng.normal(size=(40, 2))
    matrix = np.column_stack([np.ones(40), x, y])
    fits = linear.Fits((matrix.T @ matrix)[None], 1, np.arange(1, columns + 1), np.zeros(columns + 3))
    slopes = np.zeros_like(fits.moments)
    for step in (3, 8):
        ridge = fits.ridge(np.full(2, linear.RIDGE_GRID[step]))[0]
        assert pytest.approx(Ridge(40 * linear.RIDGE_GRID[step]).fit(x, y).coef_, abs=1e-9) == ridge.T
        fits.lasso_step(slopes, linear.LASSO_GRID[step], np.ones((1, 2), bool))
        peer = Lasso(linear.LASSO_GRID[step] * y[:, 1].std(), tol=1e-12, max_iter=10**6).fit(x, y[:, 1])
        assert slopes[0, :, 1] == pytest.approx(peer.coef_, abs=1e-6)


def test_the_forest_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    features, weights = rng.normal(size=(150, 18)).astype(np.float32), rng.lognormal(size=150).astype(np.float32)
    labels, training, test = np.abs(features[:120, :2].T), np.arange(120), np.arange(120, 150)
    found = Ensemble("forest", 7, features, weights, weights, None).predict(Fold(training, labels, 0 * training, test))
    peer = RandomForestRegressor(min_samples_leaf=10, max_features=9, max_samples=120, random_state=7)
    for own, predicted in zip(labels, found, strict=True):
        assert (peer.fit(features[training], own, weights[training]).predict(features[test]) == predicted).all()


@pytest.mark.parametrize(
    ("blocks", "design"),
    [(10, "equal"), (10, "lognormal"), (10, "skewed"), (20, "additive 2"), (20, "arbitrary 5"), (50, "equal")],
)
def test_coverage(blocks, design):
    rng, runs = np.random.default_rng(blocks), 600
    ends = np.array([interval(draw(rng, blocks, design), "ols", 2, seed) for seed in range(runs)])
    assert np.mean((ends[:, 0] <= SLOPE) & (ends[:, 1] >= SLOPE)) >= 0.94 - 2 * math.sqrt(0.06 * 0.94 / runs)
