"""An ellipsoid with linear rows that share no unit: Newton's method against the conic solver."""

import pytest

import prespec
from instances import draw
from prespec_runtime.solver import conic, nested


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
@pytest.mark.parametrize("seed", range(4))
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
