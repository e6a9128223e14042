"""Drift bounds, the identified set and the refresh plan, against worked values and adversarial shifts."""

import math

import numpy as np
import pytest

from corpora import FLAG, adversarial_changes, cells, exactly, slope, tidy_law
from prespec_runtime.measure.drift import TotalVariation, covariate_shift
from prespec_runtime.measure.law import Law, Variable
from prespec_runtime.measure.questions import on_arrays
from prespec_runtime.measure.refresh import Refresh
from prespec_runtime.measure.unlabelled import greatest_slope


def tidy(controls):
    return TotalVariation(Law(exactly(cells(controls), tidy_law(controls))), [FLAG] * (controls + 2))


@pytest.mark.parametrize(
    ("controls", "epsilon", "by_norms", "by_sorting", "attained"),
    [
        (0, 0.001, 0.03079, 0.00335, 0.003333),
        (0, 0.01, 0.382294, 0.034844, 0.033333),
        (0, 0.05, math.inf, 0.210484, 0.166667),
        (1, 0.01, 0.697079, 0.038499, 0.035822),
        (1, 0.05, math.inf, 0.262363, 0.180444),
        (2, 0.01, 1.46912, 0.04239, 0.038359),
        (3, 0.01, 4.07762, 0.04656, 0.040913),
    ],
)
def test_worked_values(controls, epsilon, by_norms, by_sorting, attained):
    bounds = tidy(controls)
    found = bounds.bound(epsilon)
    assert (found.norm_bound, bounds.sides(epsilon)[1] * bounds.law.unit) == pytest.approx(
        (by_norms, by_sorting), rel=2e-3
    )
    assert found.attained_upper == pytest.approx(attained, rel=2e-3)
    assert attained - 1e-6 <= found.upper <= 1.03 * attained


def test_no_shift_beats_a_bound():
    rng = np.random.default_rng(0)
    for _ in range(40):
        values, epsilon = cells(rng.integers(3)), rng.choice([0.001, 0.01, 0.04])
        mass = rng.dirichlet(np.full(len(values), 3.0)) * (np.arange(len(values)) != rng.integers(len(values)))
        found = TotalVariation(Law(exactly(values, mass / mass.sum())), [FLAG] * values.shape[1]).bound(epsilon)
        changes = adversarial_changes(rng, values, mass / mass.sum(), epsilon, 8)
        assert found.lower - 1e-12 <= min(changes) and max(changes) <= found.upper + 1e-12


@pytest.mark.parametrize("flags", [0, 14])
def test_the_bound_covers_values_that_were_never_seen(flags):
    rng = np.random.default_rng(1)
    seen = np.column_stack([rng.random((300, flags)) < 0.5, rng.uniform(-1, 1, 300), rng.random(300), rng.random(300)])
    mass, unit = np.full(300, 1 / 300), FLAG._replace(continuous=True)
    found = TotalVariation(
        Law(exactly(seen, mass)), [*[FLAG] * flags, Variable(np.array([[-3.0], [3.0]]), True), unit, unit]
    ).bound(0.005)
    for _ in range(200):
        new = [*(rng.random(flags) < 0.5), rng.choice([-3, 3]), rng.choice([0, 1]), rng.choice([0, 1])]
        change = slope(np.vstack([seen, new]), np.append(0.995 * mass, 0.005)) - slope(seen, mass)
        assert found.lower < change < found.upper
    assert found.upper < 2.5 * found.attained_upper


def test_a_mean_moves_mass_from_one_end_to_the_other():
    values = np.array([[0.0], [0.4], [1.0]])
    found = TotalVariation(
        Law(exactly(values, np.array([0.05, 0.75, 0.2]), 0)), [Variable(np.array([[0.0], [2.0]]), True)]
    ).bound(0.1)
    assert (found.lower, found.upper) == pytest.approx((-0.1, 0.05 * 2 + 0.05 * 1.6))


def test_too_much_drift_has_no_finite_bound():
    assert tidy(0).bound(0.3).upper == math.inf


@pytest.mark.parametrize(("gamma", "expected"), [(1, 0), (1.1, 0.00895), (1.5, 0.03216), (2, 0.047567)])
def test_covariate_shift(gamma, expected):
    found = covariate_shift(Law(exactly(cells(1), tidy_law(1, varying=0.2))), [1], gamma)
    assert found.attained_upper == pytest.approx(expected, abs=1e-5) and found.upper <= 1.02 * expected + 1e-5


def test_no_covariate_shift_beats_its_bound():
    rng = np.random.default_rng(2)
    for rows in (12, 12, 12, 200):
        values, mass = rng.random((rows, 4)), np.full(rows, 1 / rows)
        found = covariate_shift(Law(exactly(values, mass)), [1, 2], 1.25)
        for _ in range(100):
            ratio = np.where(rng.permutation(rows) < rows // 2, 1.2, 0.8)
            assert found.lower < slope(values, mass * ratio) - slope(values, mass) < found.upper


@pytest.mark.parametrize(
    ("outcome", "mass", "variance", "expected"),
    [
        ([0, 1], [0.5, 0.5], 0.05, 2.2361),
        ([0, 1], [0.9, 0.1], 0.2, 0.3618),
        ((np.arange(400) + 0.5) / 400, [1 / 400] * 400, 0.2, 0.6062),
    ],
)
def test_the_identified_set(outcome, mass, variance, expected):
    corpus = exactly(np.column_stack([np.zeros(len(mass)), outcome]), np.array(mass))
    assert on_arrays(corpus, lambda audit: greatest_slope(audit, variance, 1.0)).slope == pytest.approx(
        expected, abs=1e-4
    )


def refresh(rows, drift, **changes):
    settings = {
        "target": 0.1,
        "z": 1.959964,
        "rate": 1e-4,
        "label_cost": 1,
        "audit_cost": 0,
        "corpus_variance": 1.110181,
    }
    return Refresh(**settings | changes, label_variance=0.4, rows=rows, drift=drift)


@pytest.mark.parametrize(
    ("rows", "expected"), [(math.inf, (7, 347)), (5000, (6, 338)), (1000, (5, 498)), (500, (1, 424)), (300, None)]
)
def test_worked_plans(rows, expected):
    problem = refresh(rows, tidy(1).by_norms)
    best, closed = problem.cheapest(), problem.closed_form(46.646984)
    assert (best and (best.every, best.labels)) == expected
    assert (closed.every, closed.labels, closed.cost_rate) == pytest.approx((7.146, 345.7, 48.4), rel=1e-3)


@pytest.mark.parametrize(("controls", "saving"), [(0, 8.9), (1, 12.6), (3, 23.7)])
def test_the_sharper_bound_saves_labels(controls, saving):
    bounds = tidy(controls)
    loose, sharp = (refresh(5000, drift).cheapest().cost_rate for drift in (bounds.by_norms, bounds.by_sorting))
    assert loose / sharp >= max(8, 0.85 * saving)


@pytest.mark.parametrize("audit_cost", [0, 50, 5000])
def test_the_cheapest_plan_is_that_of_enumeration(audit_cost):
    problem = refresh(3000, lambda epsilon: 3 * epsilon + 40 * epsilon**2, audit_cost=audit_cost)
    assert problem.cheapest().cost_rate == min((audit_cost + problem.labels(every)) / every for every in range(1, 400))
