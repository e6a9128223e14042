"""Each label counts with its own age."""

import datetime

import numpy as np
import pytest

import prespec
from studies import block, csv_text, run, write_study

MONTHS, EACH = 12, 600
DRIFT = "drift tv 0.02 per month after 1"


def a_year(seed):
    """The share is 0.3 in the first month, and gains 0.02 in each later one. The model is right on 95% of the rows."""
    rng = np.random.default_rng(seed)
    month = np.repeat(np.arange(MONTHS), EACH)
    truth = rng.random(len(month)) < 0.3 + 0.02 * month
    return csv_text(
        month=month,
        day=[datetime.date(2025, 1 + at, 15) for at in month],
        half=np.where(month < 6, "first", "second"),
        m=(truth ^ (rng.random(len(month)) < 0.05)).astype(int),
        h=np.where(rng.permutation(len(month)) < 1500, truth.astype(int), None),
    )


def study(*lines):
    columns = "frozen month: number", "frozen day: date", "frozen half: category", "frozen m: flag", "h: flag"
    core = "machine m", "human h", "audit random 1500", "estimate mean of label"
    return block('data d from "d.csv"', *columns) + block("measure a on d", *core, *lines)


@pytest.mark.parametrize(
    "lines",
    [
        (DRIFT, "monitor day"),
        (DRIFT, "cutoff 2024-01-01 on day"),
        (DRIFT, "monitor month"),
        ("drift tv 0.24 per year after 1 / 12", "monitor month"),
        ("drift tv 0.06 per Quarters after 1 / 3", "monitor day"),
    ],
)
def test_data_that_drift_as_declared_are_covered(tmp_path, lines):
    found = run(tmp_path, study(*lines), d=a_year(1))["analyses"]["a"]

    assert found["drift"]["epsilon"] == pytest.approx(0.02 * (1 + 5.5), rel=0.03)
    assert found["lower"] < 0.3 + 0.02 * 12 < found["upper"]
    assert not (found["monitor"] and found["monitor"]["alarm"])
    assert not any("one period" in one["statement"] for one in found["assumptions"])


def test_a_subgroup_s_age_is_counted_from_the_cohort_s_latest_document(tmp_path):
    groups = run(tmp_path, study(DRIFT, "monitor day", "by half"), d=a_year(2))["analyses"]["a"]["groups"]
    assert [groups[half]["drift"]["mean_age"] for half in ("first", "second")] == pytest.approx([8.5, 2.5], abs=0.2)


@pytest.mark.parametrize("lines", [(DRIFT,), ("drift tv 0.02 per release after 1", "monitor day")])
def test_without_ages_the_assumption_is_listed(tmp_path, lines):
    found = run(tmp_path, study(*lines), d=a_year(3))["analyses"]["a"]
    assert found["drift"]["epsilon"] == 0.02
    assert "all the documents are of one period" in [one["statement"] for one in found["assumptions"]]


def test_plan_foresees_the_ages(tmp_path):
    spec = write_study(tmp_path, study(DRIFT, "monitor day", "planning error 0.05"), d=a_year(4))
    foreseen = prespec.load(spec).prospects().analyses["a"].half_width
    assert foreseen == pytest.approx(prespec.load(spec).run().results.analyses["a"].half_width, rel=0.05)
