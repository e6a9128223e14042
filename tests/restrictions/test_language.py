"""What each form of restriction means, and what is refused."""

import random
from fractions import Fraction

import pytest

from studies import block, csv_text, refusal, run

COLUMNS = {"id": "pqrs", "g": "uuvv", "x": [0, 0, 1, 1], "a": [3, 1, 0, 2], "b": [0, 2, 1, 2.5], "w": [1, 3, 0, 0]}
DATA = block('data d from "d.csv"', "key id", "frozen g: category", "frozen x, a, b, w: number")


def study(*lines, cohort="weights equal", box="[0, 4]"):
    return DATA + block("cohort k from d", cohort) + block("compare x on k", "forecast a, b", f"box {box}", *lines)


def pair(folder, *restrictions, **options):
    lines = (f"restrict r{at}: {line}" for at, line in enumerate(restrictions))
    found = run(folder, study(*lines, **options), d=csv_text(**COLUMNS))["analyses"]["x"]["pairs"]["a"]["b"]
    return found["exact_lower"], found["exact_upper"]


@pytest.mark.parametrize(
    ("short", "spelt_out"),
    [
        ("tau increasing in x", [f'tau["{low}"] <= tau["{high}"]' for low in "pq" for high in "rs"]),
        ("mean(tau) == 1 + x per g", ['tau["p"] + tau["q"] == 2', 'tau["r"] + tau["s"] == 4']),
        ("sum(a * tau) / sum(a) <= mean(b)", ['3 * tau["p"] + tau["q"] + 2 * tau["s"] <= 6 * 5.5 / 4']),
        ('tau <= mean(tau) + 1 where g == "u"', ['tau["p"] - tau["q"] in [-2, 2]']),
        ("tau in [x, 3]", ["sum(tau) >= 0", "2 * tau >= 2 * x", "-tau >= -3"]),
        ("sum(tau - a) in [-1, 1]", ["sum(tau) in [5, 7]"]),
        (
            "2 >= sum(abs(2 * (a - tau))) per g",
            ["sum(abs(tau - a)) <= 1 where x == 0", "mean(abs(tau - a)) <= 0.5 where x == 1"],
        ),
        ("tau smooth in x by 1", ['tau["p"] == tau["q"]', 'tau["r"] == tau["s"]', 'tau["p"] - tau["r"] in [-1, 1]']),
        ("sum((tau - a)^2) <= 0", ["count(tau != a) <= 0"]),
    ],
)
def test_two_spellings_give_the_same_bounds(tmp_path, short, spelt_out):
    assert pair(tmp_path, short) == pair(tmp_path, *spelt_out) != pair(tmp_path)


def test_a_row_of_zero_weight_still_takes_part(tmp_path):
    assert pair(tmp_path, "tau increasing in x", 'tau["r"] <= 1', cohort="weights w") == pair(
        tmp_path, cohort="weights w", box="[0, 1]"
    )


def test_bias_widens_the_box_before_the_restrictions_apply(tmp_path):
    assert pair(tmp_path, "mean(tau) == 1", box="[0, 4]\n bias 1") == pair(tmp_path, "mean(tau) == 1", box="[-1, 5]")


def test_constructed_ties_are_ties(tmp_path):
    """A constant gap between the forecasts makes the difference a function of the mean, whose limit is its root."""
    rng = random.Random(0)
    for attempt in range(30):
        a, gap = [rng.randint(0, 200) for _ in range(4)], rng.randint(1, 99)
        columns = COLUMNS | {"a": [f"{v}e-2" for v in a], "b": [f"{v + gap}e-2" for v in a]}
        lines = [
            f"restrict r: mean(tau) <= {sum(a) + 2 * gap} / 400",
            *["restrict o: tau increasing in x"] * (attempt % 2),
        ]
        found = run(tmp_path, study(*lines), d=csv_text(**columns))["analyses"]["x"]["pairs"]["a"]["b"]
        assert (found["exact_upper"], found["better"], found["witnesses"]["b"]["wins"]) == ("0", None, False)


def test_a_difference_below_any_tolerance_is_still_exact(tmp_path):
    tiny = Fraction(1, 10**30)
    wide, narrow = (
        pair(tmp_path, "tau increasing in x", f"sum(tau) <= 6 + {step}", 'tau["p"] <= tau["q"]')
        for step in ("1e-30", 0)
    )
    assert 0 < Fraction(wide[1]) - Fraction(narrow[1]) <= 10 * tiny


def test_an_ellipsoid_with_long_scales_stays_sharp(tmp_path):
    rng = random.Random(1)
    columns = {"id": range(300), "g": "u" * 300} | {name: [rng.uniform(0.5, 2) for _ in range(300)] for name in "xabw"}
    found = run(tmp_path, study("restrict e: sum(((tau - 2) / x)^2) <= 0.7"), d=csv_text(**columns))["analyses"]["x"][
        "pairs"
    ]["a"]["b"]
    centre = sum((a - 2) ** 2 - (b - 2) ** 2 for a, b in zip(columns["a"], columns["b"], strict=True)) / 300
    reach = 2 * (0.7 * sum((x * (a - b)) ** 2 for x, a, b in zip(*map(columns.get, "xab"), strict=True))) ** 0.5 / 300
    assert (found["upper"], found["attained_upper"]) == pytest.approx([centre + reach] * 2, rel=1e-9)


def test_a_verdict_names_what_it_rests_on_and_an_open_pair_its_witnesses(tmp_path):
    lines = (
        'restrict low: tau["p"] + tau["q"] / 9 <= 0.5',
        'restrict idle: tau["r"] + tau["s"] <= 9',
        "claim h: b beats a",
    )
    found = run(tmp_path, study(*lines, cohort="weights 1 - x"), d=csv_text(**COLUMNS))
    assert (found["claims"]["h"]["verdict"], found["claims"]["h"]["rests_on"]) == ("supported", ["low"])
    found = run(tmp_path, study(lines[1]), d=csv_text(**COLUMNS))["analyses"]["x"]["pairs"]["a"]["b"]
    for winner, end in (("a", "lower"), ("b", "upper")):
        witness = found["witnesses"][winner]
        assert witness["wins"] and witness["risks"]["a"] - witness["risks"]["b"] == pytest.approx(found[end])


@pytest.mark.parametrize(
    ("lines", "named", "mend"),
    [
        (
            ["tau increasing in x", "sum(tau) <= 9", 'tau["p"] - tau["r"] >= 0.25'],
            "`r0` and `r2`",
            "`r0` go the wrong way by 0.25 or loosen `r2` by 0.25",
        ),
        (["sum(tau) == 1", "tau <= 0.249999999999"], "`r0` and `r1`", "`r1` by 0.000000000001"),
        (["tau smooth in 100 * x by 0.01", 'tau["r"] - tau["p"] >= 3'], "`r0` and `r1`", "rate of `r0` by 0.02"),
        (["mean(tau) >= 5", "tau increasing in x"], "meet `r0`", "`r0` by 1."),
        (["count(tau != 1) <= 1", "sum(tau) >= 8"], "`r0` and `r1`", "`r0` by 1 or loosen `r1` by 1"),
        (["count(tau != 1) <= 1", "sum(tau) >= 2.5 per g"], "`r0` and `r1`", "`r0` by 1 or loosen `r1` by 0.5"),
        (["sum(tau^2) <= 1", "sum(tau) >= 2.5"], "`r0` and `r1`", "`r0` by 0.563"),
        (["sum(abs(tau - 9)) <= 3", "sum(0 * tau) >= 1"], "meet `r1`", "mending too"),
    ],
)
def test_a_conflict_is_minimal_and_comes_with_its_mend(tmp_path, lines, named, mend):
    message = refusal(
        tmp_path, study(*(f"restrict r{at}: {line}" for at, line in enumerate(lines))), d=csv_text(**COLUMNS)
    )
    assert named in message and mend in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('tau["pp"] <= 1', 'Did you mean "p"'),
        ("mean(tau) <= a", "varies between the rows"),
        ("mean(tau) <= 1 per g", "weights are all zero"),
        ("sum((a - 1) * abs(tau)) <= 1", "negative"),
        ("sum(tau / a) <= 1", "division by zero"),
        ('tau >= 0 where g == "U"', "no row"),
    ],
)
def test_what_only_the_data_show_is_refused(tmp_path, line, cause):
    assert cause in refusal(tmp_path, study(f"restrict r: {line}", cohort="weights w"), d=csv_text(**COLUMNS))


@pytest.mark.parametrize("line", ["mean(tau) in [1.9, 2.1] per g", "mean(tau) == 2", "tau increasing in x per g"])
def test_the_greatest_risk_closes_on_long_decimals(tmp_path, line):
    rng = random.Random(2)
    columns = {"id": range(300), "g": [unit // 10 for unit in range(300)]}
    columns |= {name: [rng.uniform(0.1, 4) for _ in range(300)] for name in "xabw"}
    blocks = study(f"restrict r: {line}", cohort="weights w", box="[low, 2 + low]").replace(
        "key id", "key id\n low: number"
    )
    columns["low"] = [rng.uniform(0.1, 1.9) for _ in range(300)]
    for model in run(tmp_path, blocks, d=csv_text(**columns))["analyses"]["x"]["models"].values():
        assert model["attained_upper"] == pytest.approx(model["upper"], rel=1e-6)


def test_a_let_is_compared_exactly_inside_a_restriction(tmp_path):
    cohort = "let z = x / 10 + 0.2"
    assert pair(tmp_path, "tau <= (if z <= 0.3 then 4 else 0)", cohort=cohort) == pair(tmp_path)


@pytest.mark.parametrize("width", ["1e4", "1e9", "1e17"])
@pytest.mark.parametrize(
    "lines", [["mean(tau) in [1, 1.5]", "count(tau != 0) <= 2"], ["tau increasing in a"], ["mean(tau) == 1.1"]]
)
def test_one_very_wide_box_costs_no_sharpness(tmp_path, width, lines):
    def found(reach):
        box = f'[if id == "p" then -{reach} else 0, if id == "p" then {reach} else 4]'
        blocks = study(*(f"restrict r{at}: {line}" for at, line in enumerate(lines)), box=box)
        return run(tmp_path, blocks, d=csv_text(**COLUMNS))["analyses"]["x"]

    wide, ordinary = found(width), found(50)
    assert wide["pairs"]["a"]["b"]["exact_upper"] == ordinary["pairs"]["a"]["b"]["exact_upper"]
    for key in ("lower", "attained_lower"):
        assert wide["models"]["b"][key] == pytest.approx(ordinary["models"]["b"][key], abs=1e-5)


def test_each_unit_can_be_held_against_the_mean_of_many(tmp_path):
    columns = {"id": range(400), "g": "u" * 400, "x": [0] * 400, "a": [1, -1] * 200, "b": [0] * 400, "w": [1] * 400}
    found = run(tmp_path, study("restrict r: tau - mean(tau) in [-1, 1]"), d=csv_text(**columns))["analyses"]["x"]
    assert found["pairs"]["a"]["b"]["exact_upper"] == "3"
