"""The learners against scikit-learn, the intervals against worked values, and seeded coverage."""

import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, Ridge

from panels import Design, coverage, draw, simulate
from prespec_compiler.diagnostics import PrespecError
from prespec_runtime.effect import diagnostics, inference, linear
from prespec_runtime.effect.ensembles import Ensemble, Fold
from prespec_runtime.effect.fitting import CrossFit
from prespec_runtime.results.finding import Estimate
from prespec_runtime.workers import Threads

A = np.array([1.2, 0.4, 2.5, 0.9, 3.1, 0.2, 1.6, 1.1])
B = np.array([1, 0.5, 2, 1, 2.5, 0.5, 1, 1.5])


def test_worked_values():
    slope, inverted = inference.jackknife(A, B, 0 * A, 0 * A), inference.anderson_rubin(A, B, 0.05)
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


def test_the_spread_of_the_repeats_raises_cr3_and_lowers_the_variance_of_one_draw():
    slopes = [inference.Slope(estimate, 1, 1, 12, cross_fit_variance=4) for estimate in (-1, 0, 1)]
    found = inference.median_of(slopes)
    assert (found.cr3_variance, found.variance, found.inflation, found.df) == (2, 3, 1.5, 8)
    assert inference.median_of([slope._replace(cross_fit_variance=1.5) for slope in slopes]).variance == 2


def test_the_standard_error_falls_with_the_repeats_as_the_true_error_does():
    design = Design(60, folds=2, controls=20)
    once, often = (simulate(design._replace(repeats=repeats), 40, 0) for repeats in (1, 10))
    # In 500 runs, the estimate's standard deviation was 0.114 with one repeat and 0.096 with ten.
    ratio = np.mean([found.se for found in often]) / np.mean([found.se for found in once])
    assert 0.096 / 0.114 < ratio < 0.95


@pytest.mark.parametrize("learner", ["ols", "ridge", "boosting"])
@pytest.mark.parametrize(("controls", "folds"), [(60, 5), (34, 5), (22, 2)])
def test_only_the_lasso_is_estimable_with_a_saturated_training_set(learner, controls, folds):
    sample = draw(np.random.default_rng(0), Design(40, rows=1, controls=controls))
    with pytest.raises(PrespecError, match="as rows in a training set"):
        CrossFit(sample, learner, folds, 1, 0, Threads())


def test_more_folds_end_the_saturation():
    assert len(simulate(Design(40, rows=1, controls=22, folds=5, repeats=1), 3, 0)) == 3


def test_a_saturated_lasso_is_estimable_only_if_few_controls_matter():
    design = Design(60, rows=1, controls=70, strength=3, learner="lasso", repeats=1)
    sparse = simulate(design._replace(confounders=3), 5, 0)
    assert len(sparse) == 5 and coverage(design, sparse) == 1
    assert simulate(design._replace(confounders=70), 5, 0) == []


def test_a_refit_with_a_penalty_is_near_that_of_least_squares_where_the_rows_are_many():
    sample = draw(np.random.default_rng(0), Design(40, rows=20))
    fits = [CrossFit(sample, learner, 5, 1, 0, Threads()) for learner in ("ols", "ridge", "lasso")]
    plain, *penalised = (fit.slopes_without(fit.repeats[0], np.arange(5)) for fit in fits)
    assert np.ptp(list(plain.values())) > 0.005
    assert penalised == [pytest.approx(plain, abs=0.001)] * 2


@pytest.mark.parametrize("learner", ["ols", "ridge", "lasso"])
def test_the_echo_gives_the_derivative_of_the_estimate_in_an_outcome(learner):
    sample = draw(np.random.default_rng(0), Design(30, controls=12, confounders=2))
    fit = CrossFit(sample, learner, 3, 1, 0, Threads())
    treatment, _, echo, *_ = fit.design.combine(*fit.fitted)
    expected = sample.weights * (treatment - echo) / fit.repeats[0].b.sum()

    # The lasso's penalty is in units of the outcome's standard deviation, and the echo takes that as fixed.
    tolerance = 0.01 * expected.std() if learner == "lasso" else 1e-7
    for row in range(0, 150, 25):
        nudged = replace(sample, outcome=sample.outcome + 1e-5 * (np.arange(150) == row))
        moved = CrossFit(nudged, learner, 3, 1, 0, Threads()).repeats[0].slope.estimate
        assert (moved - fit.repeats[0].slope.estimate) / 1e-5 == pytest.approx(expected[row], abs=tolerance)


@pytest.mark.parametrize("learner", ["ridge", "lasso"])
def test_many_confounders_leave_no_shrinkage_bias(learner):
    # Least squares is unbiased here, and its error on the same draws takes most of the noise out of the comparison.
    design = Design(250, rows=1, controls=60, confounders=30, repeats=1)
    penalised, unbiased = (simulate(design._replace(learner=own), 12, 0) for own in (learner, "ols"))
    gaps = [(one.estimate - other.estimate) / one.se for one, other in zip(penalised, unbiased, strict=True)]
    assert abs(np.mean(gaps)) < 0.2


COVERED = {
    "equal": Design(10),
    "unequal": Design(10, unequal=True),
    "skewed": Design(10, skewed=True),
    "additive": Design(20, drift="additive", environment_size=2),
    "arbitrary": Design(20, drift="arbitrary", environment_size=5),
    "fixed folds": Design(20, unequal=True, fixed_folds=True),
    "two folds": Design(60, folds=2, controls=20, fixed_folds=True),
    "two-way": Design(50, two_way=True),
}


@pytest.mark.parametrize("name", COVERED)
def test_coverage(name):
    design, runs = COVERED[name]._replace(repeats=2), 600
    assert coverage(design, simulate(design, runs, design.blocks)) >= 0.95 - 2.5 * math.sqrt(0.05 * 0.95 / runs)
