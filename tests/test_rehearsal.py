"""Rehearsals against closed forms, and against the real outcomes that they must not see."""

import json
import math
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import stats

import prespec
from prespec_reports.rehearsal import render_rehearsal
from prespec_runtime.context import Context
from prespec_runtime.rehearsal import summary
from prespec_runtime.rehearsal.processes import Processes
from prespec_runtime.rehearsal.rehearse import rehearse
from prespec_runtime.workers import Threads
from studies import block, csv_text, write_study

Z = stats.norm.isf(0.025)
UNITS = 25
FORECASTS = csv_text(id=range(UNITS), a=[0] * UNITS, b=[1] * UNITS, x=range(UNITS), g=list("pqrst") * 5)
TABLES = block('data units from "units.csv"', "key id", "frozen a, b, x: number", "frozen g: category")
TABLES += block('data later from "later.csv"', "key id", "y, se, low, high: number")
TABLES += "cohort c from units join later\n"
NOISY = "benchmark y", "noise gaussian se", "dependence independent", "planning truth 0", "planning se 1"
BOX = "box [low, high]", "planning truth 0"


def rehearsal(folder, blocks, runs, study="", data=None, workers=None, **files):
    plan = prespec.load(write_study(folder, blocks, study, **files)).plan
    return rehearse(plan, Context(folder, data or {}, workers=workers or Threads()), runs)


def comparison(*lines, name="it"):
    return block(f"compare {name} on c", "forecast a, b", f"claim {name}_wins: a beats b", *lines)


def compared(folder, runs, *lines, **more):
    return rehearsal(folder, TABLES + comparison(*lines), runs, units=FORECASTS, **more).analyses["it"]


def near(found, expected, runs):
    return abs(found.share - expected) <= 3.5 * math.sqrt(expected * (1 - expected) / runs)


@pytest.mark.parametrize("rho", [0, 0.05])
def test_a_comparison_has_the_power_and_the_width_of_a_z_test(tmp_path, rho):
    lines = [line.replace("independent", f"shock {rho}") if rho else line for line in NOISY]
    found = compared(tmp_path, 1000, *lines, "target half_width 1")
    sd = 2 * math.sqrt((1 - rho) / UNITS + rho)
    assert near(found.claims["it_wins"].supported, stats.norm.cdf(1 / sd - Z), 1000)
    assert near(found.overall.coverage, 0.95, 1000)
    assert found.overall.half_width.median == pytest.approx(Z * sd)
    assert found.overall.target_met.share == (Z * sd <= 1)
    assert (found.claims["it_wins"].true.share, found.refused.share) == (1, 0)


@pytest.mark.parametrize("dependence", ["clusters g", 'correlation "matrix.csv"'])
def test_errors_are_as_dependent_as_declared(tmp_path, dependence):
    same = {str(i): [int(i % 5 == j % 5) for j in range(UNITS)] for i in range(UNITS)}
    lines = [line.replace("independent", dependence) for line in NOISY]
    found = compared(tmp_path, 400, *lines, matrix=csv_text(id=range(UNITS), **same))
    power = stats.norm.cdf(1 - found.overall.half_width.median, scale=2 / 5**0.5)
    assert near(found.claims["it_wins"].supported, power, 400)
    assert found.overall.coverage.share < 1


def test_spread_makes_a_claim_true_only_some_of_the_time(tmp_path):
    found = compared(tmp_path, 400, *NOISY, "planning spread 5")
    assert near(found.claims["it_wins"].true, stats.norm.cdf(0.5), 400)
    assert near(found.overall.coverage, 0.95, 400)


def test_standard_errors_vary_with_their_degrees_of_freedom(tmp_path):
    found = compared(tmp_path, 200, *(line.replace("gaussian se", "estimated se df 4") for line in NOISY))
    width = found.overall.half_width
    assert width.lower < width.median < width.upper
    assert width.median == pytest.approx(stats.t.isf(0.025, 4) * 2 / 5, rel=0.03)


def test_subgroups_have_their_own_truth_and_error_rate(tmp_path):
    lines = [line.replace("truth 0", 'truth if g == "p" then 3 else 0') for line in NOISY]
    found = compared(tmp_path, 200, *lines, "by g", 'claim in_p: a beats b for "p"', 'claim in_q: a beats b for "q"')
    assert [group.nominal for group in found.groups.values()] == [0.99] * 5
    assert all(near(group.coverage, 0.99, 200) for group in found.groups.values())
    assert (found.claims["in_p"].true.share, found.claims["in_q"].true.share) == (0, 1)
    assert near(found.claims["in_p"].refuted, stats.norm.cdf(5 / (2 / 5**0.5) - stats.norm.isf(0.005)), 200)


def test_an_exact_box_always_covers(tmp_path):
    found = compared(tmp_path, 300, *BOX, "planning width 1")
    # The claim holds when the upper ends, which are uniform on [0, 1], average less than a half.
    assert near(found.claims["it_wins"].supported, 0.5, 300)
    assert (found.overall.coverage.share, found.overall.nominal) == (1, 1)
    assert found.overall.half_width.median == pytest.approx(1, rel=1e-5)


def test_a_box_with_noisy_ends_covers_and_is_wider(tmp_path):
    found = compared(tmp_path, 100, *BOX, "planning width 1", "noise gaussian [se, se]", *NOISY[2::2])
    assert found.overall.coverage.share >= 0.95
    assert found.overall.half_width.median == pytest.approx(1 + Z * 2 / 5, rel=0.1)


def test_restrictions_narrow_a_box_and_keep_the_truth(tmp_path):
    found = compared(tmp_path, 5, *BOX, "planning width 1", "restrict up: tau increasing in x")
    assert found.overall.coverage.share == 1
    assert found.overall.half_width.median < 0.5


def panel(*lines, blocks=200, rows=2, treatment="frozen d"):
    random = np.random.default_rng(1)
    size = blocks * rows
    d, x = np.repeat(np.arange(blocks) % 2, rows), random.standard_normal(size).round(3)
    text = block('data t from "t.csv"', "key id", "frozen unit, x: number", f"{treatment}: number", "y: number")
    common = "outcome y", "treatment d", "controls x", "block unit", "drift none", "learner ols", "repeats 1"
    text += block("effect it on t", *common, "claim up: estimate > 0", *lines)
    return text, csv_text(id=range(size), unit=np.repeat(np.arange(blocks), rows), d=d, x=x)


@pytest.mark.parametrize(
    ("treatment", "guess", "se"),
    [
        ("frozen d", ["planning correlation 0.5"], math.sqrt(1.5 / 400) / 0.5),
        ("d", ["planning treatment_sd 0.5", "planning correlation 0"], math.sqrt(1 / 400) / 0.5),
    ],
)
def test_an_effect_has_the_power_of_its_design(tmp_path, treatment, guess, se):
    text, table = panel("planning slope 0.25", "planning sd 1", *guess, treatment=treatment)
    found = rehearsal(tmp_path, text, 400, t=table).analyses["it"]
    assert found.overall.half_width.median == pytest.approx(Z * se, rel=0.06)
    assert near(found.claims["up"].supported, stats.norm.cdf(0.25 / se - Z), 400)
    assert near(found.overall.coverage, 0.95, 400)


def test_a_claim_on_the_boundary_is_false_and_seldom_supported(tmp_path):
    text, table = panel("planning slope 0.1", "planning sd 1", "planning correlation 0", "claim edge: estimate > 0.1")
    edge = rehearsal(tmp_path, text, 200, t=table).analyses["it"].claims["edge"]
    assert edge.true.share == 0
    assert near(edge.supported, 0.025, 200)


def corpus(*lines, size=8000, machine="flag"):
    text = block('data t from "t.csv"', "key id", f"frozen m: {machine}", "frozen y: flag", f"h: {machine}")
    text += block("measure it on t", "machine m", "human h", "drift none", "planning error 0.1", *lines)
    m = np.arange(size) % 2 * (1 if machine == "flag" else 3)
    return text, csv_text(id=range(size), m=m, y=np.where(np.arange(size) % 10 < 8, m > 0, m == 0).astype(int))


def test_a_mean_has_the_width_of_the_tuned_estimator(tmp_path):
    text, table = corpus("audit random 300", "estimate mean of label", "claim many: estimate > 0.46")
    found = rehearsal(tmp_path, text, 300, t=table).analyses["it"]
    se = math.sqrt(0.09 / 300 + 0.16 / 8000)
    assert found.overall.half_width.median == pytest.approx(Z * se, rel=0.1)
    assert near(found.overall.coverage, 0.95, 300)
    assert near(found.claims["many"].supported, stats.norm.cdf((0.04 - found.overall.half_width.median) / se), 300)


@pytest.mark.parametrize(("link", "slope"), [("", 0.48), ("logistic ", 2 * math.log(0.74 / 0.26))])
def test_the_true_slope_is_that_of_the_flipped_labels(tmp_path, link, slope):
    text, table = corpus("audit probability 0.2", f"estimate {link}slope of y on label", size=2000)
    found = rehearsal(tmp_path, text, 100, t=table).analyses["it"]
    assert found.covers == f"the true slope, {slope:.4g}"
    assert found.overall.coverage.share >= 0.9


def test_refused_draws_are_counted_and_support_nothing(tmp_path):
    text, table = corpus("audit probability 0.02", "estimate mean of label", "claim any: estimate > -99", size=100)
    found = rehearsal(tmp_path, text, 300, t=table).analyses["it"]
    assert near(found.refused, stats.binom.cdf(1, 100, 0.02), 300)
    assert sum(found.refusals.values()) == round(300 * found.refused.share)
    claim = found.claims["any"]
    assert claim.supported.share + claim.undecided.share + found.refused.share == pytest.approx(1)


def test_real_outcomes_change_nothing(tmp_path):
    def result(**more):
        return rehearsal(tmp_path, TABLES + comparison(*NOISY), 20, units=FORECASTS, **more).to_json()

    absent = result()
    real = csv_text(id=range(UNITS), **{name: [9] * UNITS for name in ("y", "se", "low", "high")})
    assert result(later="") == result(later="id,y\n0,nonsense\n") == result(later=real) == absent
    assert result(later=real, data={"later": tmp_path / "later.csv"}) == absent
    assert json.loads(absent)["simulated"] is True


def test_outcomes_beside_the_frozen_columns_are_not_read(tmp_path):
    text, table = panel("planning slope 0.25", "planning sd 1", "planning correlation 0")
    header, *rows = table.splitlines()
    unreadable = "\n".join([header + ",y", *(row + ",nonsense" for row in rows)])
    assert rehearsal(tmp_path, text, 3, t=unreadable) == rehearsal(tmp_path, text, 3, t=table)


def test_a_pilot_gives_the_design_but_not_the_outcomes(tmp_path):
    def result(y):
        pilot = csv_text(id=range(UNITS), y=[y] * UNITS, se=[3] * UNITS)
        data = {"later": tmp_path / "pilot.csv"}
        return rehearsal(tmp_path, TABLES + comparison(*NOISY), 20, data=data, units=FORECASTS, pilot=pilot)

    assert result(0) == result(100)
    assert result(0).analyses["it"].overall.half_width.median == pytest.approx(Z * 6 / 5)
    text = " ".join(render_rehearsal(result(0)).split())
    assert all(words in text for words in ("simulated", "pilot.csv stands in", "`planning se` is not used"))


def test_the_seed_decides_the_result_and_the_workers_do_not(tmp_path):
    text, table = panel("planning slope 0.25", "planning sd 1", "planning correlation 0")
    text += TABLES + comparison(*NOISY, "planning spread 1", name="other")
    alone = rehearsal(tmp_path, text, 30, t=table, units=FORECASTS)
    assert rehearsal(tmp_path, text, 30, workers=Processes(2)).to_json() == alone.to_json()
    assert rehearsal(tmp_path, text, 30, study="seed 1").analyses != alone.analyses


@pytest.mark.parametrize("workers", [Threads(), Processes(2)], ids=["here", "processes"])
def test_progress_counts_every_run(tmp_path, workers):
    steps = []

    @contextmanager
    def progress(name, size):
        steps.append((name, size))
        yield steps.append

    plan = prespec.load(write_study(tmp_path, TABLES + comparison(*NOISY), units=FORECASTS)).plan
    rehearse(plan, Context(tmp_path, {}, progress, workers=workers), 50)
    assert (steps[0], sum(steps[1:])) == (("it", 50), 50)


SHARED = TABLES.replace('"later.csv" {\n  key id', '"later.csv" {\n  key g')
UP = "planning width 1", "restrict up: tau increasing in x"


@pytest.mark.parametrize(
    ("study", "words"),
    [
        ((TABLES + comparison(*NOISY[:-1]), ""), "Add `planning se VALUE`"),
        ((TABLES + comparison(*BOX), ""), "Add `planning width VALUE`"),
        ((TABLES + comparison(*NOISY, "bias se"), ""), "`bias` needs `se`"),
        ((TABLES + comparison(*BOX, "planning width x - 1"), ""), "`x - 1` is negative"),
        ((TABLES + comparison(*BOX, *UP, "planning spread 1"), ""), "Remove `planning spread`"),
        ((TABLES + comparison(BOX[0], "planning truth -x", *UP), ""), "`planning truth -x` breaks"),
        ((TABLES + comparison(*BOX, UP[0], "restrict r: tau >= 0 where known(se)"), ""), "`restrict r` needs `se`"),
        ((SHARED + comparison(*NOISY), ""), "several rows share one `benchmark`"),
        (
            panel("planning slope 0", "planning sd 1", "planning correlation 0", treatment="d"),
            "Add `planning treatment_sd`",
        ),
        (panel("planning slope 0", "planning sd 1", "planning correlation 0", blocks=2), "error[E511]"),
        (corpus("audit random", "estimate mean of label", size=50), "Write `audit random N`"),
        (corpus("audit random 9", "estimate mean of label", size=50, machine="number"), "only labels of 0 and 1"),
    ],
)
def test_what_cannot_be_simulated_is_refused(tmp_path, study, words):
    with pytest.raises(prespec.PrespecError) as caught:
        rehearsal(tmp_path, study[0], 2, units=FORECASTS, t=study[1])
    assert words in str(caught.value)


def test_a_pilot_that_does_not_exist_is_an_error(tmp_path):
    with pytest.raises(prespec.PrespecError, match="the pilot file for `later` does not exist"):
        compared(tmp_path, 2, *NOISY, data={"later": tmp_path / "typo.csv"})


def test_a_file_that_is_still_to_come_skips_only_its_own_analyses(tmp_path):
    text = (
        panel("planning slope 0", "planning sd 1", "planning correlation 0")[0]
        + TABLES
        + comparison(*NOISY, name="other")
    )
    found = rehearsal(tmp_path, text, 2, units=FORECASTS)
    assert list(found.analyses) == ["other"]
    assert "`t.csv` does not exist yet" in found.skipped["it"][0].remedy


def test_one_skipped_analysis_does_not_stop_the_others(tmp_path):
    found = rehearsal(tmp_path, TABLES + comparison(*NOISY) + comparison(*BOX, name="wide"), 2, units=FORECASTS)
    assert (list(found.analyses), list(found.skipped)) == (["it"], ["wide"])
    assert "skipped    wide: a rehearsal needs `planning width`" in render_rehearsal(found)


@pytest.mark.parametrize("count", [0, 7, 40])
def test_shares_have_wilsons_interval(count):
    found = summary.share(count, 40)
    assert (found.lower, found.upper) == pytest.approx(stats.binomtest(count, 40).proportion_ci(method="wilson"))


def test_the_median_has_the_textbook_order_statistics():
    found = summary.median([float(value) for value in range(1, 101)])
    assert (found.median, found.lower, found.upper) == (50.5, 40, 61)


def test_a_subgroup_that_is_sometimes_not_estimable_is_counted_so(tmp_path):
    lines = "audit probability 0.04", "estimate mean of label", "by y", 'claim any: estimate > -99 for "1"'
    text, table = corpus(*lines, size=100)
    found = rehearsal(tmp_path, text, 100, t=table).analyses["it"]
    claim = found.claims["any"]
    assert 0.2 < claim.not_estimable.share == found.groups["1"].not_estimable.share < 1
    assert claim.supported.share + claim.undecided.share + claim.not_estimable.share == pytest.approx(1)


def test_one_model_needs_a_spread_in_both_commands(tmp_path):
    text = TABLES + block("compare it on c", "forecast a", *NOISY)
    spec = prespec.load(write_study(tmp_path, text, units=FORECASTS))
    assert "`planning spread`" in spec.prospects().analyses["it"].notes[0]
    with pytest.raises(prespec.PrespecError, match="planning spread"):
        spec.rehearse(runs=2)


def test_unknown_degrees_of_freedom_stop_both_commands(tmp_path):
    lines = [line.replace("gaussian se", "estimated se df high") for line in NOISY]
    spec = prespec.load(write_study(tmp_path, TABLES + comparison(*lines), units=FORECASTS))
    assert "Declare `high` `frozen`" in spec.prospects().analyses["it"].notes[0]
    with pytest.raises(prespec.PrespecError, match="Declare `high` `frozen`"):
        spec.rehearse(runs=2)
