"""The finding of a comparison over an exact box."""

from itertools import combinations
from typing import TypedDict

from gmpy2 import mpq

from prespec_runtime.compare.box import Box, box_bounds
from prespec_runtime.compare.verdicts import Standings
from prespec_runtime.exact import rounded_down, rounded_up
from prespec_runtime.job import Answer
from prespec_runtime.results import CompareFinding, Model, Pair


class _Ends(TypedDict):
    lower: float
    upper: float
    attained_lower: float
    attained_upper: float
    exact_lower: str | None
    exact_upper: str | None


def compare_box(analysis: str, names: list[str], box: Box, stated: Box | None) -> Answer:
    """`stated` is the box before a bias allowance widened it, if one did."""
    bounds = box_bounds(box)
    upper = bounds.upper
    standings = Standings(analysis, names, upper, box_bounds(stated).upper if stated else upper, bounds.exposure)
    regret = upper.max(axis=1)
    models = {
        name: Model(**_ends(bounds.least[k], bounds.most[k]), regret=rounded_up(regret[k]))
        for k, name in enumerate(names)
    }
    pairs: dict[str, dict[str, Pair]] = {}
    for k, rival in combinations(range(len(names)), 2):
        pairs.setdefault(names[k], {})[names[rival]] = Pair(
            **_ends(*standings.interval(k, rival)),
            better=standings.better(k, rival),
            breakdown=standings.breakdown(k, rival),
        )
    finding = CompareFinding(
        grade="exact",
        half_width=float(((upper + upper.T).max() if pairs else bounds.most[0] - bounds.least[0]) / 2),
        models=models,
        pairs=pairs,
        best_set=[name for k, name in enumerate(names) if upper[:, k].min() >= 0],
        minimax=[name for k, name in enumerate(names) if regret[k] == regret.min()],
        method="exact",
        largest_bias=_largest_bias(box, stated) if stated else None,
    )
    return Answer(finding, standings.judge)


def _largest_bias(box: Box, stated: Box) -> float:
    moves = (
        ends.astype(object) * mpq(1, box.denominator) - own.astype(object) * mpq(1, stated.denominator)
        for ends, own in ((box.low, stated.low), (box.high, stated.high))
    )
    return float(max(abs(move).max() for move in moves))


def _ends(lower: mpq, upper: mpq) -> _Ends:
    return _Ends(
        lower=rounded_down(lower),
        upper=rounded_up(upper),
        attained_lower=rounded_up(lower),
        attained_upper=rounded_down(upper),
        exact_lower=str(lower),
        exact_upper=str(upper),
    )
