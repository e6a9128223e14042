from fractions import Fraction

import pytest

from studies import block, csv_text, refusal, run

UNITS = csv_text(
    id="abcd",
    x=[0.07, 0.1, 0, None],
    g=["p", "q", "p", "q"],
    day=["2020-01-01", "2020-06-01", "2021-01-01", "2021-06-01"],
)
DATA = block('data d from "d.csv"', "key id", "frozen x: number", "frozen g: category", "frozen day: date")


def study(*cohort, forecast="1", source="d", box="[0, 0]"):
    return (
        DATA
        + block(f"cohort c from {source}", *cohort)
        + block("compare a on c", f"forecast f = {forecast}", f"box {box}")
    )


@pytest.mark.parametrize(
    ("conditions", "rows", "dropped"),
    [
        (["x * 100 <= 7"], 2, 1),
        (["x + 0.2 == 0.3"], 1, 1),
        (["mod(x, 0.01) == 0"], 3, 1),
        (["x in [0.07, 0.1]"], 2, 1),
        (["x != 0"], 2, 1),
        (['x > 0 or g == "q"'], 2, 1),
        (["known(x)", "x >= 0"], 3, 0),
        (["x != 0", "1 / x > 10"], 1, 1),
        (["(if known(x) then x else 1) > 0"], 3, 0),
        (["if x == 0 then 1 > 2 else 1 / x >= 10"], 2, 1),
        (['g in {"p"} and not day >= 2021-01-01'], 1, 0),
        (["sqrt(x) > 0.3", "max(day, 2020-03-01) < 2021-01-01"], 1, 0),
    ],
)
def test_filters_are_exact_and_a_blank_stays_blank(tmp_path, conditions, rows, dropped):
    found = run(tmp_path, study("missing drop", *(f"where {condition}" for condition in conditions)), d=UNITS)
    assert (found["analyses"]["a"]["rows"], found["analyses"]["a"]["dropped"]) == (rows, dropped)


def test_digits_beyond_a_float_still_count(tmp_path):
    units = UNITS.replace("0.07", "0.10000000000000000001")
    found = run(tmp_path, study("where known(x)", "where x > 0.1", forecast="x"), d=units)["analyses"]["a"]
    assert Fraction(found["models"]["f"]["exact_upper"]) == Fraction("0.10000000000000000001") ** 2


def test_dropped_rows_are_named_with_their_weight(tmp_path):
    found = run(tmp_path, study("missing drop", 'weights 1 + 2 * (g == "q")', forecast="x"), d=UNITS)["analyses"]["a"]
    assert found["dropped_rows"] == {"keys": ["d"], "weight_share": pytest.approx(3 / 8), "unknown_weights": 0}


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["where x > 0"], ["d.csv, line 5, column `x`", "blank", "missing drop"]),
        (["missing drop", "weights 1 / x"], ["line 4", "division by zero in `1 / x`"]),
        (["missing drop", "where log(x) < 0"], ["line 4", "outside the domain"]),
        (["missing drop", "where exp(100000 * x) > 0"], ["overflow"]),
        (["missing drop", "weights x - 0.08"], ["line 2", "negative"]),
        (["missing drop", "weights 0 * x"], ["zero"]),
        (["missing drop", "let y = (x + 1)^1000", "weights y^1000"], ["bits"]),
        (['where g == "pp"'], ["empty", 'Did you mean "p"']),
    ],
)
def test_faults_name_the_row(tmp_path, lines, words):
    message = refusal(tmp_path, study(*lines), d=UNITS)
    assert [word for word in words if word not in message] == []


def test_a_reversed_box_is_refused(tmp_path):
    other = block('data e from "e.csv"', "key id", "top: number")
    message = refusal(
        tmp_path, other + study(source="d join e", box="[1, top]"), d=UNITS, e=csv_text(id="abcd", top=[1, 2, 0.5, 3])
    )
    assert "reversed" in message and "e.csv, line 4" in message


def test_join_keeps_every_row_and_names_the_spare_ones(tmp_path):
    other = block('data e from "e.csv"', "key id", "top: number")
    files = {"d": UNITS, "e": csv_text(id="zcba", top=[9, 3, 2, 1])}
    assert "no row to join to d.csv, line 5" in refusal(
        tmp_path, other + study(source="d join e", box="[top, top]"), **files
    )
    found = run(tmp_path, other + study("missing drop", source="d join e", box="[top, top]"), **files)
    assert found["analyses"]["a"]["models"]["f"]["exact_upper"] == "5/3"
    assert found["cohorts"]["c"]["unmatched"] == [{"table": "e", "count": 1, "keys": ["z"]}]


def test_text_that_never_occurs_draws_a_warning(tmp_path):
    assert '"Q"' in run(tmp_path, study('where g != "Q"'), d=UNITS)["analyses"]["a"]["warnings"][0]


def test_rounding_does_not_split_a_subgroup(tmp_path):
    blocks = study("where known(x)", "let s = x + 0.2 * (x == 0.1) + 0.3 * (x == 0)", box="[0, 0]\n by s")
    assert list(run(tmp_path, blocks, d=UNITS)["analyses"]["a"]["groups"]) == ["0.07", "0.3"]


def test_an_outcome_cannot_be_frozen_through_a_second_block(tmp_path):
    again = block('data e from "d.csv"', "key id", "X: number")
    assert "frozen in only one" in refusal(tmp_path, again + study(source="d join e", box="[X, X]"), d=UNITS)
