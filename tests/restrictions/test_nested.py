"""An ellipsoid with linear rows that share no unit: Newton's method against the conic solver."""

import numpy as np
import pytest

import prespec
from instances import draw
from prespec_runtime.solver import conic, nested
from studies import block, write_study


def brackets(instance, folder, *extra):
    """The outer and the inner value of both ends of the difference, and of each least risk."""
    found = prespec.load(instance.write(folder, *extra)).run().results.analyses["x"]
    ends = []
    for part in found, *found.groups.values():
        pair = part.pairs["a"]["b"]
        ends += [(pair.lower, pair.attained_lower), (pair.upper, pair.attained_upper)]
        ends += [(model.lower, model.attained_lower) for model in part.models.values()]
    return ends


@pytest.mark.parametrize("extra", [(), ("by g",)], ids=["whole", "subgroups"])
@pytest.mark.parametrize("family", ["mean", "equal_means", "row"])
@pytest.mark.parametrize("seed", range(2))
def test_the_brackets_are_the_conic_solvers_and_no_wider(tmp_path, monkeypatch, seed, family, extra):
    instance = draw(seed, [family, "ellipsoid"], units=20 + 40 * (seed % 2))
    by_newton = brackets(instance, tmp_path, *extra)
    monkeypatch.setattr(nested, "suits", lambda problem: False)
    for (outer, inner), theirs in zip(by_newton, brackets(instance, tmp_path, *extra), strict=True):
        assert outer == pytest.approx(theirs[0], abs=1e-7)
        assert abs(outer - inner) <= abs(theirs[0] - theirs[1]) + 1e-10


@pytest.mark.parametrize("binds", [True, False])
def test_only_a_greatest_risk_needs_the_conic_solver(tmp_path, monkeypatch, binds):
    instance, solve, convex = draw(1, ["equal_means", "ellipsoid"], units=60), conic.relax, []
    instance.columns["w"] = [1 + weight for weight in instance.columns["w"]]
    instance.columns["low"] = [low - 1 for low in instance.columns["low"]]
    instance.columns["high"] = [high + 1 for high in instance.columns["high"]]
    if not binds:
        instance.lines[-1] += " + 100000"

    def watched(problem, costs, elastic):
        convex.append((costs.quadratic > 0).any())
        return solve(problem, costs, elastic)

    monkeypatch.setattr(conic, "relax", watched)
    assert max(abs(outer - inner) for outer, inner in brackets(instance, tmp_path)) < 1e-9
    assert convex and all(convex)


@pytest.mark.parametrize("seed", range(4))
def test_a_thin_ellipsoid_in_a_wide_box_leaves_no_gap(tmp_path, seed):
    rng = np.random.RandomState(seed)
    a, b, c, log_se = rng.normal(size=(4, 15)) * [[1], [1], [1], [3]]
    rows = "".join(f"u{at},{a[at]:.4f},{b[at]:.4f},{c[at]:.4f},{np.exp(log_se[at]):.3g}\n" for at in range(15))
    blocks = block('data d from "d.csv"', "key id", "frozen a, b: number", "c, se: number") + block(
        "compare x on d",
        "forecast a, b",
        "box [c - 100, c + 100]",
        "restrict level: sum(tau) == sum(c)",
        "restrict thin: sum(((tau - c) / se)^2) <= 0.000001",
    )
    found = prespec.load(write_study(tmp_path, blocks, d="id,a,b,c,se\n" + rows)).run().results.analyses["x"]
    pair = found.pairs["a"]["b"]
    assert (pair.lower, pair.upper) == pytest.approx((pair.attained_lower, pair.attained_upper), abs=1e-7)
