"""A sentence that is true of one design is not printed for another."""

import re

import numpy as np
import pytest
from msgspec.structs import replace

import prespec
from locked import Study
from prespec.reporting import document
from studies import block, csv_text, write_study

ROWS = 200
RNG = np.random.default_rng(0)
TRUTH, LABEL = RNG.normal(size=ROWS).round(2), RNG.integers(0, 2, ROWS)
DATA = csv_text(
    a=(TRUTH + 0.3).round(2),
    b=(TRUTH - 0.35).round(2),
    c=TRUTH,
    g=["x"] * 180 + ["y"] * 20,
    site=np.arange(ROWS) % 20,
    m=LABEL ^ (np.arange(ROWS) % 9 == 0),
    y=TRUTH,
    z=(LABEL + TRUTH).round(2),
    gappy=[None, *TRUTH[1:]],
    h=[*LABEL[:100], *[None] * 100],
)
COLUMNS = "frozen a, b, c: number", "frozen g, site: category", "frozen m: flag", "y, z, gappy: number", "h: flag"
NOISY = "forecast a, b", "noise gaussian 1", "dependence independent"
AUDITED = "machine m", "human h", "audit random"


@pytest.fixture
def said(tmp_path):
    def said(kind, *lines, study=""):
        blocks = block('data d from "d.csv"', *COLUMNS) + block(f"{kind} it on d", *lines)
        return str(document(prespec.load(write_study(tmp_path, blocks, study, d=DATA)).run().results))

    return said


def test_one_model_over_a_box_has_no_rivals_and_pays_nothing_for_its_subgroups(said):
    text = said("compare", "forecast a", "box [y - 1, y + 1]", "by g")
    assert not re.search("Do not rank|Regret|A difference is|every pair|wider than it would be", text)
    assert "wider than it would be" in said("compare", *NOISY, "benchmark y", "by g")


def test_a_risk_is_called_unbiased_only_without_a_declared_bias(said):
    assert "is unbiased" in said("compare", *NOISY, "benchmark y")
    assert "is unbiased" not in said("compare", *NOISY, "benchmark y", "bias 0.5")


def test_the_method_says_what_stood_in_for_a_missing_benchmark(said):
    text = said("compare", *NOISY, "benchmark gappy", "missing benchmark in [-3, 3]")
    assert "paired difference. The intervals allow any effect in [-3, 3] for the 1 row without" in text


def test_bounds_on_pairs_do_not_show_that_a_model_can_be_best(said):
    models = "forecast a, b", 'forecast between = c + (if g == "x" then 0 else 1)'
    text = said("compare", *models, "box [y - 1, y + 1]", "restrict r: mean(tau) <= 5", "claim top: between is best")
    assert "Against each rival by itself" in text


def test_the_first_screen_says_which_intervals_hold_together(said):
    lines = *NOISY, "benchmark y", "by g"
    assert "apart from its overall result" in said("compare", *lines)
    jointly = said("compare", *lines, study="confidence 95% jointly")
    assert "main intervals hold with 95% confidence together" in jointly and "95% by themselves" in jointly


def test_an_undecided_claim_may_well_have_evidence_against_it(said):
    text = said("compare", *NOISY, "benchmark y", "claim wins: b beats a")
    assert "neither shown nor ruled out" in text and "no evidence" not in text


def test_a_refuted_best_model_is_no_double_negative(said):
    text = said("compare", "forecast a, c", "box [y, y]", "claim top: a is best")
    assert "rules out that a has the lowest mean squared error" in text


def test_a_target_that_only_a_subgroup_misses_is_not_called_missed(said):
    text = said("compare", *NOISY, "benchmark y", "by g", "target half_width 0.3")
    assert "is met" in text and "A subgroup missed" in text and "precision was missed" not in text


def test_the_method_of_an_effect_has_its_block_weights_and_its_folds(said):
    design = "outcome z", "treatment m", "block site", "drift none", "learner ols"
    text = said("effect", *design, "block_weights equal", "folds by site")
    assert "Every block counted the same" in text and "20 folds, one for each level of site" in text
    assert "Each interval holds" not in text


def test_an_old_audit_gives_no_estimate_under_unrestricted_drift(said):
    design = *AUDITED, "estimate slope of z on label", "drift unrestricted variance 0.2"
    text = said("measure", *design, "claim up: estimate > 0")
    assert "There is no estimate of" in text and "variance of at least 0.2 could" in text
    assert not re.search("The estimate (of|is) |Model and audit, with drift", text)


@pytest.mark.parametrize(
    ("claim", "told"),
    [
        ("other: f_b beats f_a", "Registered, and then withdrawn: “main” (supported)."),
        ("main: f_b beats f_a", "The registered claim of this name was supported."),
    ],
)
def test_an_amendment_cannot_take_a_registered_verdict_off_the_first_screen(tmp_path, claim, told):
    study = Study.draft(tmp_path).register().finish()
    study.edit("study.prespec", "main: f_a beats f_b", claim)
    study.amend()
    assert told in str(document(study.api.run().results)._replace(sections=[]))


def test_the_first_screen_says_when_the_registered_verdicts_are_lost(tmp_path):
    study = Study.draft(tmp_path).register().finish()
    study.set("units.csv", "f_a", 9, "u01")
    study.amend()
    results = study.api.run().results
    assert "may differ from these" not in str(document(results).facts)

    lost = replace(results, registration=replace(results.registration, as_registered=None))
    assert "may differ from these" in str(document(lost).facts)
