"""The noisy comparison through the language, against worked values and formulas written out again."""

import math
import random

import numpy as np
import pytest
from scipy import stats

from prespec import PrespecError
from prespec_runtime.compare.dependence import Spectrum
from prespec_runtime.compare.risk import gaussian_upper_end, lower_end
from studies import block, csv_text, refusal, run

COLUMNS = {
    "id": "wxyz",
    "g": "ppqq",
    "a": [1, 2, 3, 4],
    "b": [2, 2, 2, 2],
    "c": [0, 1, 4, 7],
    "y": [1.2, 1.8, 3.1, 4.3],
    "se": [0.2, 0.3, 0.2, 0.4],
}
DATA = block('data d from "d.csv"', "key id", "frozen g: category", "frozen a, b, c: number", "y, se: number")
PAIRS = [("a", "b"), ("a", "c"), ("b", "c")]
UNION = math.sqrt(2 * math.log(6 / 0.05))
PROXY = ("benchmark y", "noise subgaussian se")


def results(folder, *lines, study="", forecast="forecast a, b, c", files=None, **columns):
    return run(
        folder, DATA + block("compare x on d", forecast, *lines), study, d=csv_text(**COLUMNS | columns), **files or {}
    )


def compare(folder, *lines, **options):
    return results(folder, *lines, **options)["analyses"]["x"]


def of_pairs(found, key):
    return [found["pairs"][first][second][key] for first, second in PAIRS]


def test_worked_values(tmp_path):
    found = compare(tmp_path, *PROXY, "dependence independent", "variance se^2")
    assert [model["risk"] for model in found["models"].values()] == pytest.approx([-0.0375, 1.7125, 2.4625])
    assert of_pairs(found, "estimate") == pytest.approx([-1.75, -2.5, -0.75])
    assert of_pairs(found, "radius") == pytest.approx([1.312820, 1.963143, 3.249064])
    assert of_pairs(found, "breakdown") == pytest.approx([0.218590, 0.178952, 0], abs=1e-6)
    assert [model["regret"] for model in found["models"].values()] == pytest.approx([0, 2.902387, 4.223238])
    assert (found["best_set"], found["paper_regret"]) == (["a"], pytest.approx(3.249064))


@pytest.mark.parametrize(
    ("dependence", "variances"),
    [
        ("clusters g", [0.26, 0.5525, 1.5625]),
        ("shock 0.3", [0.18, 0.4025, 1.1025]),
        ("arbitrary", [0.36, 0.9025, 2.4025]),
    ],
)
def test_dependence(tmp_path, dependence, variances):
    assert of_pairs(compare(tmp_path, *PROXY, f"dependence {dependence}"), "radius") == pytest.approx(
        UNION * np.sqrt(variances)
    )


def test_few_degrees_of_freedom(tmp_path):
    found = compare(tmp_path, "benchmark y", "noise estimated se df 4", "dependence independent")
    assert of_pairs(found, "radius") == pytest.approx([1.680419, 2.512837, 4.158826])


def test_a_correlation_matrix_is_matched_by_key(tmp_path):
    matrix = ",z,y,x,w\nw,0.3,0.3,0.3,1\nx,0.3,0.3,1,0.3\nz,1,0.3,0.3,0.3\ny,0.3,1,0.3,0.3\n"
    found = compare(tmp_path, *PROXY, 'dependence correlation "r.csv"', files={"r": matrix})
    assert of_pairs(found, "radius") == pytest.approx(UNION * np.sqrt([0.174, 0.3425, 0.9885]))
    blocks = DATA + block("compare x on d", "forecast a", *PROXY, 'dependence correlation "r.csv"')
    for bad, cause in ((matrix.replace("0.3", "-0.5"), "semidefinite"), (matrix.replace("w,0.3", "w,0.2"), "mirror")):
        assert cause in refusal(tmp_path, blocks, d=csv_text(**COLUMNS), r=bad)


def test_a_proxy_is_never_subtracted(tmp_path):
    assert compare(tmp_path, *PROXY, "dependence independent")["models"]["a"]["risk"] is None


def test_the_simulated_value_is_just_above_the_studentised_range(tmp_path):
    """Three models that each move one unit give three independent errors, whose range has a known law."""
    moved = {"a": [1, 0, 0, 0], "b": [0, 1, 0, 0], "c": [0, 0, 1, 0]}
    found = compare(tmp_path, "benchmark y", "noise gaussian 1", "dependence independent", **moved)
    assert 0 < found["critical_value"] - stats.studentized_range.ppf(0.95, 3, np.inf) / math.sqrt(2) < 0.04


def test_risk_level_worked_values():
    spectrum, x = Spectrum.of(np.full(50, 1 / 50)), math.log(2 / 0.05)
    assert lower_end(np.array([2.0]), spectrum, x) == pytest.approx(0.206635, abs=1e-6)
    assert gaussian_upper_end(np.array([2.0]), spectrum, x) == pytest.approx(2.281225, abs=1e-6)


def test_a_verdict_is_lost_exactly_at_its_breakdown_value(tmp_path):
    lines = (*PROXY, "dependence independent", "claim m: a beats b by 0.1", "claim t: a is best", "claim r: b is best")
    lines += ("claim n: b matches c within 5", "claim o: a matches b within 0.2")
    for name, claim in results(tmp_path, *lines)["claims"].items():
        verdicts = [
            results(tmp_path, *lines, f"bias {claim['breakdown'] * f}")["claims"][name]["verdict"]
            for f in (0.999, 1.001)
        ]
        assert verdicts == [claim["verdict"], "undecided"] and claim["verdict"] != "undecided"


def test_a_known_bias_is_taken_off_the_benchmark(tmp_path):
    biased = compare(tmp_path, *PROXY, "dependence independent", "bias in [1, 1]")
    moved = compare(tmp_path, "benchmark y - 1", *PROXY[1:], "dependence independent")
    assert of_pairs(biased, "upper") == pytest.approx(of_pairs(moved, "upper"))


def test_a_unit_without_a_benchmark_may_have_any_effect_in_its_range(tmp_path):
    common = (*PROXY, "dependence independent")
    found = compare(tmp_path, *common, "missing benchmark in [0, 5]", y=[1.2, 1.8, None, 4.3], se=[0.2, 0.3, None, 0.4])
    ends = [compare(tmp_path, *common, y=[1.2, 1.8, end, 4.3], se=[0.2, 0.3, 0, 0.4]) for end in (0, 5)]
    assert of_pairs(found, "upper") == pytest.approx(np.max([of_pairs(end, "upper") for end in ends], axis=0))
    assert of_pairs(found, "lower") == pytest.approx(np.min([of_pairs(end, "lower") for end in ends], axis=0))


@pytest.mark.parametrize("twin", ["a", "a * 0.1 * 3 / 0.3", "2 * 0.2 - a"])
def test_rounding_never_makes_a_winner(tmp_path, twin):
    lines = ("benchmark y", "noise gaussian 0", "dependence independent", f"forecast twin = {twin}")
    found = compare(tmp_path, *lines, forecast="forecast a", a=[0.1, 0.7, 0.3, 1.1], y=[0.2] * 4)
    assert found["pairs"]["a"]["twin"]["better"] is None and found["best_set"] == ["a", "twin"]


def test_boxes_that_cross_beyond_their_noise_give_no_winner(tmp_path):
    noise = ("noise gaussian [se, se]", "dependence independent")
    found = compare(tmp_path, "box [y + 4 * se, y - 4 * se]", *noise)
    assert of_pairs(found, "upper") == ["inf"] * 3 and "cross" in found["warnings"][0]
    with pytest.raises(PrespecError, match="reversed by more than its noise"):
        compare(tmp_path, 'box [if id == "x" then 99 else 0, y]', *noise)


def test_overstated_variances_never_give_a_risk_of_zero_to_zero(tmp_path):
    many = {name: [0] * 500 for name in COLUMNS} | {"id": range(500), "y": [0.8, -0.8] * 250}
    found = compare(tmp_path, "benchmark y", "noise gaussian 1", "dependence independent", **many)
    assert found["models"]["a"]["upper"] > 0.64 and "overstated" in found["warnings"][0]


def test_a_win_that_a_one_sided_bias_made_has_no_breakdown_value(tmp_path):
    found = compare(tmp_path, *PROXY, "dependence independent", "bias in [2, 3]", a=[2] * 4, b=[0] * 4, y=[2] * 4)
    assert (found["pairs"]["a"]["b"]["better"], found["pairs"]["a"]["b"]["breakdown"]) == ("b", 0)


@pytest.mark.parametrize(
    ("study", "overall", "each"), [("", 0.05, 0.025), ("confidence 90% jointly", 0.1 / 3, 0.1 / 3)]
)
def test_subgroups_share_the_error_rate(tmp_path, study, overall, each):
    found = results(tmp_path, *PROXY, "dependence independent", "by g", 'claim h: b beats a for "q"', study=study)
    whole, group = found["analyses"]["x"], found["analyses"]["x"]["groups"]["q"]
    assert (whole["error_rate"], group["error_rate"]) == pytest.approx((overall, each))
    radius = math.sqrt(2 * math.log(6 / each) * (0.2**2 + 0.8**2))
    assert group["pairs"]["a"]["b"]["upper"] == pytest.approx(-3.2 + radius)
    assert found["claims"]["h"]["verdict"] == "refuted"


def test_row_order_changes_nothing(tmp_path):
    order = random.Random(0).sample(range(4), 4)
    shuffled = {name: [values[row] for row in order] for name, values in COLUMNS.items()}
    lines = ("benchmark y", "noise gaussian se", "dependence independent")
    assert compare(tmp_path, *lines, **shuffled) == compare(tmp_path, *lines)


def test_one_model_and_one_unit(tmp_path):
    one = {name: values[:1] for name, values in COLUMNS.items()}
    found = compare(
        tmp_path, "benchmark y", "noise gaussian se", "dependence independent", forecast="forecast b", **one
    )
    assert found["pairs"] == {} and found["models"]["b"]["risk"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("dependence", "allowed"), [("independent", False), ("clusters h", False), ("clusters g", True)]
)
def test_a_shared_benchmark_is_not_counted_twice(tmp_path, dependence, allowed):
    blocks = (
        block('data d from "d.csv"', "frozen g, h: category", "frozen a, b: number")
        + block('data e from "e.csv"', "key g", "y: number")
        + "cohort c from d join e\n"
        + block("compare x on c", "forecast a, b", "benchmark y", "noise gaussian 1", f"dependence {dependence}")
    )
    files = {"d": csv_text(**COLUMNS, h="rstt"), "e": csv_text(g="pq", y=[1, 2])}
    assert run(tmp_path, blocks, **files) if allowed else "repeats" in refusal(tmp_path, blocks, **files)
