"""`prespec plan` against real runs on simulated outcomes."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import prespec
from prespec.cli import main
from prespec_reports.prospects import render_prospects
from prespec_runtime.context import Context
from prespec_runtime.planning import prospects
from studies import block, csv_text, write_study


def foresee(folder, blocks, **files):
    found = prospects(prespec.load(write_study(folder, blocks, **files)).plan, Context(folder, {}))
    assert render_prospects(found)
    return found.analyses["a"]


def real(folder, blocks, **files):
    return prespec.load(write_study(folder, blocks, **files)).run().results.analyses["a"]


def comparison(*lines):
    return (
        block('data d from "d.csv"', "key id", "frozen f, g, h, size: number", "frozen sector, half: category")
        + block('data o from "o.csv"', "key id", "y, se, low, high: number")
        + block("cohort c from d join o", "weights size")
        + block("compare a on c", *lines)
    )


def units(copies=1, seed=0):
    random, count = np.random.RandomState(1), 60
    tau, size = random.normal(2, 1, count), random.uniform(1, 3, count)
    f, g, h = (np.tile(tau + random.normal(shift, 1, count), copies) for shift in (0, 1, -0.5))
    ids, size, tau = np.arange(count * copies), np.tile(size, copies), np.tile(tau, copies)
    y = tau + np.random.RandomState(seed).normal(0, size / 2)
    return {
        "d": csv_text(id=ids, f=f, g=g, h=h, size=size, sector=ids // 5, half=ids % 2),
        "o": csv_text(id=ids, y=y, se=size / 2, low=y - size, high=y + size),
    }


NOISY = "forecast f, g, h", "benchmark y", "planning se size / 2"
BOX = "forecast f, g, h", "box [low, high]", "planning width 2 * size"


@pytest.mark.parametrize(
    "lines",
    [
        (*NOISY, "noise gaussian se", "dependence independent"),
        (*NOISY, "noise subgaussian se", "dependence clusters sector", "bias in [-0.1, 0.3]"),
        (*NOISY, "noise estimated se df 5", "dependence independent"),
        (*NOISY, "noise gaussian se", "dependence shock 0.2"),
        (*NOISY, "noise gaussian se", "dependence arbitrary"),
        (*BOX, "bias 0.1"),
        (*BOX, "noise gaussian [se, se]", "planning se size / 2", "dependence independent"),
    ],
)
def test_a_comparison_has_the_width_that_was_foreseen(tmp_path, lines):
    blocks, files = comparison(*lines, "by half"), units()
    found, finding = foresee(tmp_path, blocks, d=files["d"]), real(tmp_path, blocks, **files)
    assert found.half_width == pytest.approx(finding.half_width, rel=1e-9)
    assert {level: own.half_width for level, own in found.groups.items()} == pytest.approx(
        {level: own.half_width for level, own in finding.groups.items()}, rel=1e-9
    )


@pytest.mark.parametrize(
    ("dependence", "each"), [("independent", 60), ("clusters sector", 12), ("shock 0.05", 60)], ids=str
)
def test_the_units_needed_are_just_enough(tmp_path, dependence, each):
    lines = *NOISY, "noise gaussian se", f"dependence {dependence}", "bias 0.05"
    reached = real(tmp_path, comparison(*lines), **units(copies=4)).half_width
    found = foresee(tmp_path, comparison(*lines, f"target half_width {reached * (1 + 1e-6)}"), **units())
    assert (found.status, found.size.planned, found.size.needed) == ("missed", each, 4 * each)


@pytest.mark.parametrize(
    ("lines", "cause"), [(("dependence shock 0.3",), "common shock"), (("dependence independent", "bias 0.2"), "bias")]
)
def test_a_floor_is_what_many_units_approach(tmp_path, lines, cause):
    blocks = comparison(*NOISY, "noise gaussian se", *lines, "target half_width 0.1")
    found = foresee(tmp_path, blocks, **units())
    assert (found.status, found.size.needed, found.target_met) == ("cannot be met", None, False)
    assert cause in found.reason
    assert found.floor < real(tmp_path, blocks, **units(copies=400)).half_width < 1.15 * found.floor


def test_one_model_rests_on_the_expected_truth(tmp_path):
    lines = "forecast g", *NOISY[1:], "noise gaussian se", "dependence independent"
    assert "`planning truth`" in foresee(tmp_path, comparison(*lines), **units()).notes[0]
    risk = np.mean([real(tmp_path, comparison(*lines), **units(seed=seed)).models["g"].risk for seed in range(10)])
    blocks = comparison(*lines, "planning truth g - 1", f"planning spread {(risk - 1) ** 0.5}")
    widths = [real(tmp_path, blocks, **units(seed=seed)).half_width for seed in range(10)]
    assert foresee(tmp_path, blocks, **units()).half_width == pytest.approx(np.mean(widths), rel=0.02)


def test_restrictions_leave_a_missed_target_unknown(tmp_path):
    found = foresee(tmp_path, comparison(*BOX, "restrict r: mean(tau) in [1, 3]", "target half_width 0.1"), **units())
    assert (found.status, found.target_met, found.floor) == ("unknown", None, None)


def test_outcomes_are_never_read(tmp_path):
    blocks, files = comparison(*NOISY, "noise gaussian se", "dependence independent"), units()
    absent = foresee(tmp_path, blocks, d=files["d"])
    assert absent.half_width
    for outcomes in (files["o"], "", "id,y\n1,nonsense\n1,\n", b"\xff\x00"):
        assert foresee(tmp_path, blocks, o=outcomes) == absent


def test_what_is_lacking_is_named(tmp_path):
    blocks = comparison(*BOX[:2], "noise gaussian [se, se]", "dependence independent")
    assert "`d.csv` does not exist" in foresee(tmp_path, blocks).notes[0]
    found = foresee(tmp_path, blocks, **units())
    assert (found.status, found.half_width) == ("unknown", None)
    assert "`planning se`" in found.notes[0]
    assert "`planning width`" in found.notes[0]
    blocks = comparison(*NOISY, "noise gaussian se", "dependence independent", "bias se")
    assert "Declare `se` `frozen`" in foresee(tmp_path, blocks).notes[0]
    with pytest.raises(prespec.PrespecError, match="`planning width` is negative"):
        foresee(tmp_path, comparison(*BOX[:2], "planning width size - 2"))


def test_a_pilot_gives_the_design_but_not_the_outcomes(tmp_path):
    blocks, files = comparison(*NOISY[:2], "noise gaussian se", "dependence independent"), units()
    finding = real(tmp_path, blocks, **files)
    spec = prespec.load(write_study(tmp_path, blocks, pilot=units(seed=5)["o"]))
    assert spec.prospects({"o": tmp_path / "pilot.csv"}).analyses["a"].half_width == pytest.approx(finding.half_width)
    assert spec.prospects({"o": tmp_path / "o.csv"}).analyses["a"].half_width is None


def test_one_benchmark_does_not_count_as_several(tmp_path):
    def shared(dependence):
        blocks = comparison(*NOISY, "noise gaussian se", f"dependence {dependence}")
        return foresee(tmp_path, blocks.replace('"o.csv" {\n  key id', '"o.csv" {\n  key sector'), d=units()["d"])

    for dependence in ("independent", "shock 0.1", "clusters half"):
        assert "`dependence clusters sector`" in shared(dependence).notes[0]
    assert shared("clusters sector").half_width
    assert shared("arbitrary").half_width


def test_rounding_is_not_a_floor(tmp_path):
    blocks = comparison(*NOISY[:2], "planning se 0", "noise gaussian se", "dependence independent")
    assert foresee(tmp_path, blocks, **units()).reason is None


def slope(frozen, *lines):
    columns = "key id", "frozen firm: category", "frozen x: number", "frozen " * frozen + "t: number", "y: number"
    fixed = "outcome y", "treatment t", "controls x", "block firm", "drift none", "learner ols", "repeats 3"
    return block('data d from "d.csv"', *columns) + block("effect a on d", *fixed, *lines)


def panel(blocks, seed, frozen):
    firm = np.repeat(np.arange(blocks), 5)

    def residuals(random):
        return 0.4**0.5 * random.normal(size=blocks)[firm] + 0.6**0.5 * random.normal(size=len(firm))

    design, random = np.random.RandomState(1000), np.random.RandomState(seed)
    x = design.normal(size=len(firm))
    t = x + 0.5 * residuals(design if frozen else random)
    return csv_text(id=range(len(firm)), firm=firm, x=x, t=t, y=0.3 * t - x + 2 * residuals(random))


GUESSES = "planning sd 2", "planning correlation 0.4", "planning slope 0.3", "planning treatment_sd 0.5"
GUESSES += ("planning treatment_correlation 0.4",)


ABSORBED = "absorb firm", f"planning sd {2 * 0.6**0.5}", "planning autocorrelation 0"


@pytest.mark.parametrize(("frozen", "lines"), [(True, GUESSES), (False, GUESSES), (True, ABSORBED)])
def test_an_effect_has_the_width_that_was_foreseen(tmp_path, frozen, lines):
    blocks = slope(frozen, *lines)
    widths = [real(tmp_path, blocks, d=panel(30, seed, frozen)).half_width for seed in range(30)]
    found = foresee(tmp_path, blocks)
    assert found.half_width == pytest.approx(np.mean(widths), rel=0.12)
    assert foresee(tmp_path, blocks, d=panel(30, 99, frozen)) == found


def test_the_blocks_needed_reach_the_target(tmp_path):
    blocks = slope(False, *GUESSES, "target half_width 0.3")
    found = foresee(tmp_path, blocks, d=panel(60, 0, False))
    assert found.status == "missed"
    widths = [real(tmp_path, blocks, d=panel(found.size.needed, seed, False)).half_width for seed in range(10)]
    assert np.mean(widths) == pytest.approx(0.3, rel=0.12)


def test_a_treatment_that_is_assigned_by_block_costs_moultons_factor(tmp_path):
    table = panel(200, 0, False)
    assert "`planning treatment_correlation`" in foresee(tmp_path, slope(False, *GUESSES[:-1]), d=table).notes[0]
    found = foresee(tmp_path, slope(False, *GUESSES[:-1], "planning treatment_correlation 1"))
    assert found.half_width == pytest.approx(1.97 * 2 / 0.5 * ((1 + 4 * 0.4) / 1000) ** 0.5, rel=0.1)


def test_a_target_within_the_simulation_error_is_too_close_to_call(tmp_path):
    width = foresee(tmp_path, slope(True, *GUESSES), d=panel(30, 0, True)).half_width
    spec = prespec.load(write_study(tmp_path, slope(True, *GUESSES, f"target half_width {width:.3f}")))
    assert "too close to call" in " ".join(render_prospects(spec.prospects()).split())


def test_an_effect_names_its_missing_guesses(tmp_path):
    note = foresee(tmp_path, slope(False), d=panel(30, 0, False)).notes[0]
    assert all(f"`planning {name}`" in note for name in ("sd", "treatment_sd", "correlation"))


def measurement(labels, *lines):
    return block('data d from "d.csv"', "key id", "frozen model, y: flag", "truth: flag") + block(
        "measure a on d", "machine model", "human truth", f"audit random {labels}", *lines
    )


def corpus(labels, seed, rows=4000):
    fixed, random = np.random.RandomState(1000), np.random.RandomState(seed)
    model = fixed.rand(rows) < 0.35
    y = fixed.rand(rows) < 0.3 + 0.2 * model
    truth, drawn = model ^ (random.rand(rows) < 0.1), random.permutation(rows) < labels
    return csv_text(id=range(rows), model=1 * model, y=1 * y, truth=np.where(drawn, 1 * truth, None))


@pytest.mark.parametrize(
    "lines",
    [
        ("estimate mean of label", "drift none"),
        ("estimate slope of y on label", "drift tv 0.005"),
        ("estimate slope of label on y", "drift ratio 1.2"),
        ("estimate logistic slope of y on label", "drift none"),
        ("estimate slope of y on label", "drift unrestricted variance 0.1"),
    ],
)
def test_a_measurement_has_the_width_that_was_foreseen(tmp_path, lines):
    blocks = measurement(300, *lines, "planning error 0.1")
    widths = [real(tmp_path, blocks, d=corpus(300, seed)).half_width for seed in range(15)]
    assert foresee(tmp_path, blocks).half_width == pytest.approx(np.mean(widths), rel=0.07)


def test_the_labels_needed_reach_the_target(tmp_path):
    lines = "estimate mean of label", "drift tv 0.005", "planning error 0.1", "target half_width 0.03"
    needed = foresee(tmp_path, measurement("", *lines), d=corpus(0, 0)).size.needed
    widths = [real(tmp_path, measurement(needed, *lines), d=corpus(needed, seed)).half_width for seed in range(10)]
    assert np.mean(widths) == pytest.approx(0.03, rel=0.05)


def test_a_measurement_without_any_file(tmp_path):
    lines = "estimate mean of label", "planning sd 1", "planning sensitivity 10", "target half_width 0.1"
    found = foresee(tmp_path, measurement(400, *lines, "drift tv 0.002"))
    assert found.half_width == pytest.approx(1.959964 / 20 + 0.02)
    assert (found.status, found.size.needed) == ("missed", 601)
    found = foresee(tmp_path, measurement(400, *lines, "drift tv 0.02"))
    assert (found.status, found.floor, found.size.needed) == ("cannot be met", pytest.approx(0.2), None)
    assert "drift" in found.reason


def test_the_refresh_plan_from_an_error_rate_is_near_the_real_one(tmp_path):
    lines = "estimate mean of label", "drift tv 0.002 per month after 1", "target half_width 0.05", "cost 1 per label"
    blocks = measurement(1000, *lines, "planning error 0.1")
    costs = [real(tmp_path, blocks, d=corpus(1000, seed)).audit_plan.cost_rate for seed in range(5)]
    assert foresee(tmp_path, blocks).audit_plan.cost_rate == pytest.approx(np.mean(costs), rel=0.1)


@pytest.mark.parametrize("name", ["castle", "filings", "mergers"])
def test_the_examples_guess_well(name):
    path = Path(__file__).parents[1] / "specs" / name / f"{name}.prespec"
    spec = prespec.load(path)
    first = spec.plan.analyses[0].name
    found = prospects(spec.plan, Context(path.parent, {})).analyses[first]
    assert found.half_width == pytest.approx(spec.run().results.analyses[first].half_width, rel=0.2)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (block("compare b on c", *BOX[:2], "planning width size - 2"), "`planning width` is negative"),
        (
            block('data e from "e.csv"', "frozen f: number", "y: number")
            + block("compare b on e", "forecast f", "box [y, y + 1]"),
            "`one` is not a number",
        ),
    ],
)
def test_a_fault_in_one_analysis_leaves_the_others_planned(tmp_path, other, cause):
    alone = foresee(tmp_path, comparison(*BOX), **units())
    spec = write_study(tmp_path, comparison(*BOX) + other, e="f\none\n")
    found = prespec.load(spec).prospects().analyses
    assert found["a"] == alone and found["b"].status == "unknown" and cause in found["b"].error
    done = CliRunner().invoke(main, ["plan", str(spec)], catch_exceptions=False)
    assert done.exit_code == 1 and cause in done.stderr and "half-width" in done.stdout
