"""The drift allowance, the refresh plan and the alarm, on whole simulated studies."""

import numpy as np
import pytest

from corpora import FLAG, corpus_of
from prespec_compiler.plan import Drift
from prespec_runtime.measure.allowance import allowance
from prespec_runtime.measure.estimator import measure
from studies import block, csv_text, refusal, run

ROWS = 4000


def flags(rng, share):
    return (rng.random(ROWS) < share).astype(int)


def drawn(rng, labels):
    return rng.permutation(ROWS) < labels


def study(*lines, cohort=()):
    data = block('data d from "d.csv"', "key id", "m, h: flag", "t: number")
    return (
        data
        + block("cohort c from d", *cohort)
        + block("measure a on c", "machine m", "human h", "estimate mean of label", *lines)
    )


def table(machine, human, audited, t=range(ROWS)):
    return csv_text(id=range(ROWS), m=machine, h=np.where(audited, human, None), t=t)


def lower_end(corpus, drift, variables):
    measured = measure(corpus, 0.05)
    allowed = allowance(drift, 0.0, measured, variables, 0)
    return measured.interval.lower - allowed.errors[0] + allowed.bound.lower


def test_drift_that_can_empty_a_class_is_not_ruled_out_by_a_lucky_audit():
    rng, ends = np.random.default_rng(1), []
    for _ in range(300):
        truth = flags(rng, 0.1).astype(float)
        ends.append(
            lower_end(corpus_of([truth], 0, truth, np.full(ROWS, 0.075), drawn(rng, 300)), Drift("tv", "0.1"), [FLAG])
        )
    assert np.mean(np.array(ends) > 1e-12) <= 0.03


def test_the_bound_for_covariate_shift_allows_for_its_own_error():
    """The slopes are 0.2 and 0.4 in two equal halves, and a factor of 2 can make the halves 3 to 1."""
    rng, ends = np.random.default_rng(2), []
    for _ in range(60):
        truth, x = flags(rng, 0.4).astype(float), flags(rng, 0.5).astype(float)
        y = flags(rng, 0.3 + truth * (0.2 + 0.2 * x)).astype(float)
        corpus = corpus_of([x, truth, y], 1, truth, np.full(ROWS, 0.05), drawn(rng, 200))
        ends.append(lower_end(corpus, Drift("ratio", "2"), [FLAG] * 3))
    assert np.mean(np.array(ends) > 0.25) <= 0.04


def test_following_the_refresh_plan_gives_its_target(tmp_path):
    rng = np.random.default_rng(3)
    truth = flags(rng, 0.3)
    machine = truth ^ flags(rng, 0.02)

    def found(labels, age):
        spec = study(
            "audit random", f"drift tv 0.001 per month after {age}", "target half_width 0.06", "cost 1 per label"
        )
        return run(tmp_path, spec, d=table(machine, truth, drawn(rng, labels)))["analyses"]["a"]

    plan = found(1000, 1)["audit_plan"]
    widths = [found(plan["labels"], plan["every"])["half_width"] for _ in range(11)]
    assert np.median(widths) == pytest.approx(0.06, rel=0.1)


def test_the_order_of_the_file_does_not_sound_the_alarm(tmp_path):
    rng = np.random.default_rng(4)
    machine = np.sort(flags(rng, 0.4))
    data = table(machine, machine ^ flags(rng, np.where(machine, 0.4, 0.02)), drawn(rng, 600), t=[1] * ROWS)
    spec = study("audit random", "drift none", "monitor t").replace("key id", "key id\n  frozen id: number")
    monitor = run(tmp_path, spec, d=data)["analyses"]["a"]["monitor"]
    assert (monitor["monitored"], monitor["alarm"]) == (500, False)


def test_declared_drift_into_oversampled_rows_does_not_sound_the_alarm(tmp_path):
    rng = np.random.default_rng(5)
    moved = flags(rng, 0.045) * (np.arange(ROWS) > ROWS // 2)
    machine = flags(rng, 0.05) | moved
    data = table(machine, machine ^ moved, flags(rng, np.where(machine, 0.9, 0.02)) > 0)
    spec = study("audit probability if m then 0.9 else 0.02", "drift tv 0.05", "monitor t")
    monitor = run(tmp_path, spec.replace("key id", "key id\n  frozen id: number"), d=data)["analyses"]["a"]["monitor"]
    assert monitor["monitored"] > 100
    assert not monitor["alarm"]


def test_the_alarm_takes_one_label_from_each_cluster(tmp_path):
    rng = np.random.default_rng(6)
    data = table(truth := flags(rng, 0.3), truth, np.ones(ROWS, bool), t=np.arange(ROWS) // 20)
    found = run(tmp_path, study("audit random", "drift none", "cluster t", "monitor t"), d=data)
    assert found["analyses"]["a"]["monitor"]["monitored"] == ROWS // 20 - 100


def test_an_audited_row_is_never_dropped_for_its_date(tmp_path):
    rng = np.random.default_rng(7)
    data = table(truth := flags(rng, 0.3), truth, drawn(rng, 300), t=np.where(truth, None, 1))
    spec = study("audit random", "drift none", "monitor t", cohort=["missing drop"])
    assert "this audited row has no `t`" in refusal(tmp_path, spec, d=data)


def test_an_audit_of_the_model_s_positives_is_not_random(tmp_path):
    rng = np.random.default_rng(8)
    data = table(truth := flags(rng, 0.4), truth, drawn(rng, 600) & (truth > 0))
    assert "whose model label is above" in refusal(tmp_path, study("audit random", "drift none"), d=data)


def test_a_label_whose_key_lost_its_zeros_is_not_left_out(tmp_path):
    spec = (
        block('data d from "d.csv"', "key id", "m: flag")
        + block('data e from "e.csv"', "key id", "h: flag")
        + "cohort c from d join e\n"
        + block("measure a on c", "machine m", "human h", "audit random", "estimate mean of label", "drift none")
    )
    documents = csv_text(id=[f"{at:02}" for at in range(100)], m=[0, 1] * 50)
    labels = csv_text(id=range(9, 49), h=[1, 0] * 20)
    assert "no document has the key of 1 labelled row: `9`" in refusal(tmp_path, spec, d=documents, e=labels)
