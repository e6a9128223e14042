"""Bounds under restrictions, against the enumeration of vertices in fractions and against plain cvxpy."""

import os
import random
import warnings
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import prespec
from instances import FAMILIES, draw

ROUNDS = int(os.environ.get("ROUNDS", 1))
_rng = random.Random(0)
MIXES = [[family] for family in FAMILIES] * 3 * ROUNDS + [
    _rng.sample(FAMILIES, _rng.choice([2, 2, 3])) for _ in range(40 * ROUNDS)
]
CASES = [pytest.param(seed, mix, id=f"{seed}-{'+'.join(mix)}") for seed, mix in enumerate(MIXES)]


def finding(instance, folder, *extra):
    return prespec.load(instance.write(folder, *extra)).run().results.analyses["x"]


def by_cvxpy(instance, objective):
    """The least value over the union of the convex pieces."""
    column = {name: np.array(instance.columns[name], float) for name in "abwsc"}
    tau, values = cp.Variable(len(instance.units)), []
    for rows in instance.convex_pieces():
        constraints = [
            np.array([left for left, _ in rows], float) @ tau <= np.array([right for _, right in rows], float)
        ]
        if instance.ellipsoid is not None:
            constraints.append(cp.sum_squares((tau - column["c"]) / column["s"]) <= float(instance.ellipsoid))
        with warnings.catch_warnings(action="ignore"):
            values.append(
                cp.Problem(cp.Minimize(objective(tau, column["w"] / column["w"].sum(), column)), constraints).solve(
                    solver=cp.CLARABEL
                )
            )
    return min(values)


@pytest.mark.parametrize(("seed", "families"), CASES)
def test_bounds(tmp_path, seed, families):
    instance = draw(seed, families, units=3 if "budget" in families or len(families) > 1 else 4)
    found = finding(instance, tmp_path)
    pair, model = found.pairs["a"]["b"], found.models["a"]
    least = by_cvxpy(instance, lambda tau, w, column: w @ cp.square(column["a"] - tau))
    assert (model.lower, model.attained_lower) == pytest.approx((least, least), abs=2e-6)
    assert model.upper == pytest.approx(
        model.attained_upper, rel=1e-4 if instance.ellipsoid and families[1:] else 1e-6, abs=1e-9
    )
    if instance.ellipsoid is None:
        vertices = list(instance.vertices())
        differences = [instance.risk("a", point) - instance.risk("b", point) for point in vertices]
        assert (pair.exact_lower, pair.exact_upper) == (str(min(differences)), str(max(differences)))
        assert (
            Fraction(model.attained_upper)
            <= max(instance.risk("a", point) for point in vertices)
            <= Fraction(model.upper)
        )
        assert found.models["b"].regret == pytest.approx(float(max(0, -min(differences))))
        return
    for sign, ends in ((1, (pair.lower, pair.attained_lower)), (-1, (pair.upper, pair.attained_upper))):
        end = sign * by_cvxpy(
            instance,
            lambda tau, w, c, sign=sign: sign * (w @ (c["a"] ** 2 - c["b"] ** 2) - 2 * w * (c["a"] - c["b"]) @ tau),
        )
        assert ends == pytest.approx((end, end), abs=2e-6)


def test_the_greatest_risk_on_an_ellipse_is_that_of_a_fine_walk_round_it(tmp_path):
    for seed in range(10):
        instance = draw(seed, ["ellipsoid"], units=2)
        instance.columns |= {"low": [-99, -99], "high": [99, 99]}
        angle, (c, s) = np.linspace(0, 2 * np.pi, 100_000), (np.array(instance.columns[name], float) for name in "cs")
        walk = c[:, None] + s[:, None] * float(instance.ellipsoid) ** 0.5 * np.array([np.cos(angle), np.sin(angle)])
        instance_in_floats = {name: np.array(instance.columns[name], float) for name in "aw"}
        risks = instance_in_floats["w"] @ (instance_in_floats["a"][:, None] - walk) ** 2 / instance_in_floats["w"].sum()
        assert finding(instance, tmp_path).models["a"].upper == pytest.approx(risks.max(), rel=1e-6)


@pytest.mark.parametrize(("seed", "families"), CASES[-15:])
def test_more_restrictions_never_widen_a_bound(tmp_path, seed, families):
    instance = draw(seed, families, units=6)
    tight = finding(instance, tmp_path)
    instance.lines.pop()
    loose = finding(instance, tmp_path)
    for narrow, wide in ((tight.pairs["a"]["b"], loose.pairs["a"]["b"]), (tight.models["a"], loose.models["a"])):
        assert wide.lower - 1e-5 <= narrow.lower <= narrow.upper <= wide.upper + 1e-5
        assert narrow.box_lower <= narrow.lower and narrow.upper <= narrow.box_upper


@pytest.mark.parametrize(("seed", "families"), CASES[:9] + CASES[-15:])
def test_rescaling_keeps_every_verdict(tmp_path, seed, families):
    plain = finding(draw(seed, families, units=5), tmp_path)
    for scale in ("1e-6", "1e6"):
        scaled = finding(draw(seed, families, units=5, scale=scale), tmp_path)
        assert (scaled.pairs["a"]["b"].better, scaled.best_set) == (plain.pairs["a"]["b"].better, plain.best_set)
        assert scaled.pairs["a"]["b"].upper / float(scale) ** 2 == pytest.approx(plain.pairs["a"]["b"].upper, abs=1e-6)
        assert scaled.models["a"].upper / float(scale) ** 2 == pytest.approx(plain.models["a"].upper, rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_subgroup_changes_only_the_weights(tmp_path, seed):
    instance = draw(seed, ["mean", "ordering"])
    found, vertices, weights = finding(instance, tmp_path, "by g"), list(instance.vertices()), instance.columns["w"]
    for level, group in found.groups.items():
        instance.columns["w"] = [w * (g == level) for w, g in zip(weights, instance.columns["g"], strict=True)]
        assert group.pairs["a"]["b"].exact_upper == str(
            max(instance.risk("a", v) - instance.risk("b", v) for v in vertices)
        )
