"""Rare events, uneven weights, wide misses and the model's scale."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import prespec
from corpora import corpus_of, draw, draw_held_out
from prespec_runtime.measure.estimator import measure
from studies import block, csv_text, refusal


@pytest.mark.parametrize("events", [0, 1, 2, 5])
@pytest.mark.parametrize("labels", [30, 300])
def test_a_rare_share_has_about_the_exact_upper_limit(events, labels):
    human = np.where(np.arange(30_000) < labels, np.arange(30_000) < events, np.nan)
    found = prespec.measure(np.zeros(30_000), human, audit="random", drift="none").estimates.row(0, named=True)

    exact, jeffreys = (stats.beta.ppf(0.975, events + a, labels - events + b) for a, b in ((1, 0), (0.5, 0.5)))
    assert found["lower"] >= 0
    assert (jeffreys if events else exact) <= found["upper"] <= 1.4 * exact


def test_no_event_in_a_small_group_leaves_its_rate_open():
    row = np.arange(6000)
    group, truth = (row % 20 == 0).astype(float), (row % 50 == 1).astype(float)
    found = measure(corpus_of([group, 0 * truth], 1, truth, np.full(6000, 0.05), row < 300), 0.05).interval
    assert found.upper - found.estimate >= 1 - 0.025 ** (1 / 15)


def test_twenty_of_twenty_in_a_heavy_task_do_not_show_a_perfect_rate():
    small = np.arange(2020) < 20
    truth = (small | (np.arange(2020) % 2 == 0)).astype(float)
    weights = np.where(small, 1 / 20, 1 / 2000)
    found = measure(corpus_of([truth], 0, truth, np.ones(2020), np.ones(2020, bool), weights=weights), 0.05)

    assert found.df < 25
    assert found.interval.lower <= (0.025 ** (1 / 20) + 0.5) / 2


@pytest.mark.parametrize("design", ["mean", "scores", "outcome", "control", "logistic", "clusters"])
@pytest.mark.parametrize(("offset", "scale"), [(2, 1), (-50, 100), (1, -0.01)])
def test_the_model_s_offset_and_scale_change_nothing(design, offset, scale):
    corpus, _ = draw(np.random.default_rng(1), design, 100, rows=1000)
    columns = list(corpus.columns)
    columns[corpus.label] = offset + scale * columns[corpus.label]

    before, after = (measure(one, 0.05).interval for one in (corpus, replace(corpus, columns=columns)))
    assert (after.estimate, after.lower, after.upper) == pytest.approx((before.estimate, before.lower, before.upper))


@pytest.mark.parametrize("design", ["very rare", "three tasks", "one-sided misses", "log-normal"])
def test_coverage_with_few_labels(design):
    rng, held = np.random.default_rng(2), []
    for _ in range(500):
        corpus, answer = draw_held_out(rng, design, 60, rows=1500)
        interval = measure(corpus, 0.05).interval
        held.append(interval.lower <= answer <= interval.upper)
    assert np.mean(held) >= 0.925


def test_well_behaved_scores_pay_little():
    rng, ratios = np.random.default_rng(3), []
    for _ in range(200):
        found = measure(draw_held_out(rng, "normal scores", 50, rows=1500)[0], 0.05)
        ratios.append((found.interval.upper - found.interval.lower) / (2 * found.critical * found.interval.se))
    assert np.median(ratios) <= 1.15


def test_equal_scores_of_unknown_range_give_no_interval(tmp_path):
    data = block('data d from "d.csv"', "m, h: number")
    analysis = block("measure a on d", "machine m", "human h", "audit random", "estimate mean of label", "drift none")
    table = csv_text(m=[3, 4] * 100, h=[5, 5, None, None] * 50)
    assert "all 100 human labels are the same" in refusal(tmp_path, data + analysis, d=table)
