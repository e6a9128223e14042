"""The estimator against worked values, against its definition written out row by row, and by seeded coverage."""

import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from corpora import DESIGNS, corpus_of, draw
from prespec_runtime.measure import alarm
from prespec_runtime.measure.equation import Equation, Shares
from prespec_runtime.measure.estimator import best_tuning, measure, simpler
from prespec_runtime.measure.questions import on_arrays


def test_worked_values():
    machine, y, chance = np.array(
        [[1, 0, 0, 0, 1, 0, 1, 0], [1, 0, 1, 1, 1, 0, 0, 0], [0.8, 0.4, 0.4, 0.4, 0.8, 0.4, 0.8, 0.4]]
    )
    corpus = corpus_of([machine, y], 0, np.array([1.0, 0, 1, 0, 0, 0, 0, 0]), chance, np.arange(8) < 4)
    for tuning, expected in ((0, (0.5, 0.353553)), (0.5, (0.625225, 0.432809)), (1, (1.018182, 0.958203))):
        found = on_arrays(corpus, lambda audit, tuning=tuning: simpler(Equation(audit), Shares.tuned(tuning), 0.05))
        assert (found.estimate, found.se) == pytest.approx(expected, abs=1e-6)
    assert on_arrays(corpus, lambda audit: best_tuning(Equation(audit))) == pytest.approx(2 / 3)


@pytest.mark.parametrize("design", ["stratified", "regressor", "outcome", "control", "clusters"])
def test_the_default_is_its_definition(design):
    rng = np.random.default_rng(1)
    corpus, _ = draw(rng, design, 80, rows=400)
    corpus = replace(corpus, weights=rng.dirichlet(np.full(400, 5)))
    found, (chance, nu) = measure(corpus, 0.05), (corpus.probability, corpus.weights)
    machine = np.column_stack([np.ones(400), *corpus.columns])
    human, flipped, drawn = machine.copy(), machine.copy(), np.isin(np.arange(400), corpus.audited)
    human[drawn, corpus.label + 1], flipped[:, corpus.label + 1] = corpus.human, 1 - machine[:, corpus.label + 1]
    said, audit_weights = machine[:, corpus.label + 1].copy(), (nu / chance)[drawn]
    means = np.average([said[drawn], corpus.human], axis=1, weights=audit_weights)
    variances = np.cov(said[drawn], corpus.human, aweights=audit_weights).diagonal()
    machine[:, corpus.label + 1] = means[1] + np.sqrt(variances[1] / variances[0]) * (said - means[0])
    w, c = nu * drawn / chance, nu * found.tuning * (1 - drawn / chance)
    terms = sum(k[:, None, None] * rows[:, :-1, None] * rows[:, None, :] for k, rows in ((w, human), (c, machine)))
    matrix = terms[:, :, :-1].sum(axis=0)
    theta = np.linalg.solve(matrix, terms[:, :, -1].sum(axis=0))
    groups, variance = np.arange(400) if corpus.cluster is None else corpus.cluster, 0
    largest = 0
    for group in np.unique(groups):
        own = terms[groups == group].sum(axis=0)
        step = np.linalg.solve(matrix - own[:, :-1] * drawn[groups == group].any(), own[:, -1] - own[:, :-1] @ theta)[
            -1
        ]
        variance, largest = variance + step**2, max(largest, step**2 * drawn[groups == group].any())
    variance += largest * (design in ("regressor", "control"))

    def influence(rows):
        return nu * (rows[:, :-1] @ np.linalg.inv(matrix)[-1]) * (rows[:, -1] - rows[:, :-1] @ theta)

    unseen = (1 - chance) / chance**2 * (influence(flipped) - found.tuning * influence(machine)) ** 2
    variance += (len(theta) > 1) * sum(
        np.average(unseen[rows], weights=chance[rows]) * ((rows & drawn).sum() / len(set(groups[rows & drawn]))) ** 2
        for rows in (corpus.columns[corpus.label] == value for value in (0, 1))
    )
    assert (found.interval.estimate, found.interval.se) == pytest.approx((theta[-1], math.sqrt(variance)), rel=1e-9)


def test_a_fully_audited_logistic_slope_is_that_of_scikit_learn():
    corpus, _ = draw(np.random.default_rng(2), "logistic", 400, rows=400)
    rows = corpus.audited_rows()
    peer = LogisticRegression(C=1e12, tol=1e-12, solver="newton-cholesky").fit(rows[1:-1].T, rows[-1])
    assert measure(corpus, 0.05).interval.estimate == pytest.approx(peer.coef_[0, -1], rel=1e-6)


def test_labels_that_all_agree_do_not_make_the_model_perfect():
    truth = (np.arange(5000) % 3 == 0).astype(float)
    found = measure(corpus_of([truth], 0, truth, np.full(5000, 30 / 5000), np.arange(5000) < 30), 0.05)
    # With no error in 30, the exact limit on the rate of errors in one direction is 11.6%.
    margins = found.interval.estimate - found.interval.lower, found.interval.upper - found.interval.estimate
    assert min(margins) >= 1 - 0.025 ** (1 / 30)


@pytest.mark.parametrize("design", DESIGNS)
def test_coverage(design):
    rng, runs = np.random.default_rng(3), 500
    drawn = (draw(rng, design, 80, rows=2000) for _ in range(runs))
    held = [(found := measure(corpus, 0.05).interval).lower <= answer <= found.upper for corpus, answer in drawn]
    assert np.mean(held) >= 0.95 - 2.5 * math.sqrt(0.05 * 0.95 / runs)


def test_the_alarm_is_rarely_false_and_sounds_after_a_jump():
    rng = np.random.default_rng(4)
    false = [
        alarm.watch(rng.random(1500) < np.where(np.arange(1500) < 1000, 0.1, 0.12), 1000, 0.2, added=0.02).alarm_at
        for _ in range(500)
    ]
    assert np.mean([at is not None for at in false]) <= 0.2
    jumps = [
        alarm.watch(rng.random(900) < np.where(np.arange(900) < 300, 0.1, 0.45), 100, 0.05).alarm_at for _ in range(20)
    ]
    assert all(at is not None and at > 300 for at in jumps)


def test_the_alarm_is_its_recursion():
    values = np.random.default_rng(5).random(60)
    found, wealth, greatest = alarm.watch(values, 10, 0.05), np.zeros(6), 0
    for t, value in enumerate(values[10:], 1):
        wealth = (wealth + 1 / (t * (t + 1))) * (1 + alarm.BETS * (value - found.limit) / found.limit)
        greatest = max(greatest, wealth.mean() + 1 / (t + 1))
    assert found.evidence == pytest.approx(greatest)
