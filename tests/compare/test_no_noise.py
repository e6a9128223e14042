"""With no noise, a comparison is arithmetic on its rows. The oracle is that arithmetic, in fractions."""

from fractions import Fraction

import numpy as np
import pytest

import prespec
from studies import block, csv_text, run, write_study

A, B, Y = np.random.default_rng(2).normal(size=(3, 30)).round(2)
TABLE = block('data d from "d.csv"', "frozen a, b, se: number", "frozen g: category", "y: number")


def data(y=Y, se=(0,) * 30):
    return csv_text(a=A, b=B, se=se, g=["p", "q"] * 15, y=y)


def study(*lines, noise="gaussian 0"):
    return TABLE + block("compare c on d", "benchmark y", f"noise {noise}", "dependence independent", *lines)


def difference(row, truth):
    a, b, truth = (Fraction(str(value)) for value in (A[row], B[row], truth))
    return ((a - truth) ** 2 - (b - truth) ** 2) / 30


@pytest.mark.parametrize("noise", ["gaussian 0", "gaussian se", "subgaussian 0", "estimated se", "estimated se df 5"])
def test_it_is_exact_and_has_no_confidence_level(tmp_path, noise):
    spec = prespec.load(write_study(tmp_path, study("forecast a, b", "claim k: a beats b", noise=noise), d=data()))
    outcome = spec.run()
    found = outcome.results.analyses["c"]
    pair = found.pairs["a"]["b"]

    assert (found.grade, found.error_rate, found.half_width) == ("exact", None, 0)
    assert Fraction(pair.exact_lower) == Fraction(pair.exact_upper) == sum(map(difference, range(30), Y))
    assert pair.lower <= pair.estimate <= pair.upper
    assert "95%" not in outcome.markdown() and "exact arithmetic on these rows" in outcome.markdown()
    assert spec.prospects().analyses["c"].half_width == 0
    outcome.save(tmp_path / "out")
    assert spec.verify(tmp_path / "out")


@pytest.mark.parametrize(("twin", "best"), [("a + 0.1 + 0.2 - 0.3", "supported"), ("log(exp(a))", "undecided")])
def test_rounding_never_turns_a_tie_into_a_win(tmp_path, twin, best):
    claims = "claim one: a beats twin", "claim other: twin beats a", "claim best: a is best"
    found = run(tmp_path, study("forecast a", f"forecast twin = {twin}", *claims), d=data())

    assert found["analyses"]["c"]["grade"] == "exact"
    assert "supported" not in (found["claims"]["one"]["verdict"], found["claims"]["other"]["verdict"])
    assert found["claims"]["best"]["verdict"] == best


def test_a_bias_and_a_missing_benchmark_widen_the_bounds(tmp_path):
    blocks = study("forecast a, b", "bias 0.5", "missing benchmark in [-1, 2]")
    pair = run(tmp_path, blocks, d=data(y=[None, *Y[1:]]))["analyses"]["c"]["pairs"]["a"]["b"]

    ranges = [(-1, 2), *((round(y - 0.5, 2), round(y + 0.5, 2)) for y in Y[1:])]
    ends = [[difference(row, end) for end in own] for row, own in enumerate(ranges)]
    assert Fraction(pair["exact_lower"]) == sum(map(min, ends))
    assert Fraction(pair["exact_upper"]) == sum(map(max, ends))


def test_only_the_subgroup_without_noise_is_exact(tmp_path):
    found = run(tmp_path, study("forecast a, b", "by g", noise="gaussian se"), d=data(se=[0, 1] * 15))["analyses"]["c"]
    groups = found["groups"]

    assert [part["error_rate"] for part in (found, groups["p"], groups["q"])] == [0.05, None, 0.025]
    exact = 2 * sum(difference(row, Y[row]) for row in range(0, 30, 2))
    assert Fraction(groups["p"]["pairs"]["a"]["b"]["exact_upper"]) == exact
