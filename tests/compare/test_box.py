"""Exact bounds over a box, against enumeration in fractions."""

import random
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest

import prespec
from studies import block, csv_text, run

DATA = block('data d from "d.csv"', "frozen a, b, c, w: number", "low, high: number")


@pytest.mark.parametrize("seed", range(24))
def test_bounds_equal_enumeration(tmp_path, seed):
    rng = random.Random(seed)
    units, exponent, size = rng.randint(1, 4), rng.choice([-9, -1, 0, 12]), rng.choice([3, 10**9, 10**19])
    text = {
        name: [f"{rng.randint(-size, size)}e{exponent}" for _ in range(units)]
        for name in ("a", "b", "c", "low", "high")
    }
    text["low"], text["high"] = zip(
        *(sorted(ends, key=Fraction) for ends in zip(text["low"], text["high"], strict=True)), strict=True
    )
    text["w"] = [1, *(rng.randint(0, 9) for _ in range(units - 1))]
    analysis = block(
        "compare x on k", "forecast a, b", "forecast c = c / 3", "box [low, high]", f"bias in [0, 2e{exponent}]"
    )
    found = run(tmp_path, DATA + block("cohort k from d", "weights w / (w + 1)") + analysis, d=csv_text(**text))[
        "analyses"
    ]["x"]

    value = {name: [Fraction(cell) / (3 if name == "c" else 1) for cell in cells] for name, cells in text.items()}
    weights = [w / (w + 1) for w in value["w"]]
    ends = [(low - Fraction(f"2e{exponent}"), high) for low, high in zip(value["low"], value["high"], strict=True)]

    def risk(model, effects):
        return sum(w * (f - t) ** 2 for w, f, t in zip(weights, value[model], effects, strict=True)) / sum(weights)

    def matches(result, values):
        assert (Fraction(result["exact_lower"]), Fraction(result["exact_upper"])) == (min(values), max(values))
        assert Fraction(result["lower"]) <= min(values) and max(values) <= Fraction(result["upper"])

    corners = list(product(*ends))
    regrets = {}
    for model in "abc":
        inside = product(
            *((low, high, *[f] * (low < f < high)) for (low, high), f in zip(ends, value[model], strict=True))
        )
        matches(found["models"][model], [risk(model, effects) for effects in inside])
        regrets[model] = max(risk(model, corner) - min(risk(rival, corner) for rival in "abc") for corner in corners)
        assert found["models"][model]["regret"] == pytest.approx(float(regrets[model]), rel=1e-15, abs=0)
    assert found["minimax"] == [model for model in "abc" if regrets[model] == min(regrets.values())]
    for first, second in combinations("abc", 2):
        matches(found["pairs"][first][second], [risk(first, corner) - risk(second, corner) for corner in corners])


def test_a_tie_at_the_edge_is_not_a_win(tmp_path):
    claims = (
        "claim strict: a beats b",
        "claim weak: a is best",
        "claim reverse: b beats a",
        "claim near: a matches b within 0.24",
    )
    blocks = DATA + block("compare x on d", "forecast a, b", "box [low, high + 0.2]", *claims)
    found = run(tmp_path, blocks, d=csv_text(a=[0.1], b=[0.5], c=[0], w=[1], low=[0], high=[0.1]))
    verdicts = {name: claim["verdict"] for name, claim in found["claims"].items()}
    assert verdicts == {"strict": "undecided", "weak": "supported", "reverse": "refuted", "near": "supported"}


@pytest.mark.parametrize(
    ("module", "evidence"),
    [
        ("certified", {"noise": None, "dependence": None}),
        ("differences", {"noise": ("gaussian", (1, 1)), "dependence": "independent", "bias": 0.1}),
    ],
)
def test_summing_a_few_units_at_a_time_changes_nothing(monkeypatch, module, evidence):
    a, b, centre = np.random.default_rng(0).normal(size=(3, 50)).round(2)

    def figures():
        outcome = prespec.compare({"a": a, "b": b}, box=(centre.round() - 2, centre.round() + 2), **evidence)
        (found,) = outcome.results.analyses.values()
        pair = found.pairs["a"]["b"]
        scenarios = (pair.witnesses or {}).values()
        return [pair.lower, pair.upper, *(v for own in scenarios for v in (own.mean_effect, *own.risks.values()))]

    at_once = figures()
    monkeypatch.setattr(f"prespec_runtime.compare.{module}._UNITS_IN_CACHE", 7)
    assert len(at_once) == (8 if module == "certified" else 2)
    assert figures() == pytest.approx(at_once, rel=1e-12)
