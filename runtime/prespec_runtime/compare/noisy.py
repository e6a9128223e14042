"""The finding of a comparison whose benchmarks, or whose boxes' ends, are estimates."""

from itertools import combinations

import numpy as np

from prespec_runtime.compare.differences import Differences, best_set_and_regret, differences
from prespec_runtime.compare.evidence import Evidence
from prespec_runtime.compare.risk import risks
from prespec_runtime.compare.verdicts import Standings
from prespec_runtime.job import Answer
from prespec_runtime.results.compare import CompareFinding, Model, Pair

_CROSSED = (
    "The estimated ends of the boxes cross by more than their noise can explain, so the declared noise is too small "
    "or the ends are swapped. Each pair that this affects is left unbounded."
)
_TOO_LARGE = (
    "A model's loss is too small for the declared variances, which are probably overstated. "
    "Its corrected risk is then too low; its interval treats them as upper limits."
)


def compare_noisy(analysis: str, names: list[str], evidence: Evidence, alpha: float, seed: int) -> Answer:
    found, levels = differences(evidence, alpha, seed), risks(evidence, alpha)
    unbiased = found.plain + found.radius
    upper, one_sided = unbiased + found.bias, found.plain + found.bias + found.best_radius
    if (crossed := upper + upper.T < 0).any():
        unbiased, upper, one_sided = (np.where(crossed, np.inf, table) for table in (unbiased, upper, one_sided))
    standings = Standings(analysis, names, upper, unbiased, found.exposure)
    members, regret = best_set_and_regret(one_sided)
    models = {
        name: Model(
            loss=None if levels.loss is None else float(levels.loss[k]),
            risk=None if levels.risk is None else float(levels.risk[k]),
            lower=float(levels.lower[k]),
            upper=float(levels.upper[k]),
            regret=float(regret[k]),
        )
        for k, name in enumerate(names)
    }
    pairs: dict[str, dict[str, Pair]] = {}
    for k, rival in combinations(range(len(names)), 2):
        pairs.setdefault(names[k], {})[names[rival]] = _pair(found, standings, k, rival, levels.loss is not None)
    bias = float(np.maximum(np.abs(evidence.bias_low), np.abs(evidence.bias_high)).max())
    finding = CompareFinding(
        grade="asymptotic" if evidence.noise == "estimated" and evidence.df is None else "finite-sample",
        half_width=float((upper + upper.T).max() if pairs else levels.upper[0] - levels.lower[0]) / 2,
        warnings=[_CROSSED] * bool(crossed.any()) + [_TOO_LARGE] * levels.variances_too_large,
        models=models,
        pairs=pairs,
        best_set=[names[k] for k in members],
        minimax=[names[k] for k in np.flatnonzero(regret == regret.min())],
        selected=None if levels.loss is None else names[levels.loss.argmin()],
        paper_regret=None if levels.loss is None else float((found.paper_radius + found.bias).max()),
        method=found.method,
        critical_value=found.critical_value if pairs else None,
        without_benchmark=int((~evidence.observed).sum()),
        largest_bias=bias or None,
    )
    return Answer(finding, standings.judge)


def _pair(found: Differences, standings: Standings, k: int, rival: int, has_estimate: bool) -> Pair:
    assert standings.unbiased is not None
    lower, upper = standings.interval(k, rival)
    both = [k, rival], [rival, k]
    lead = standings.lead(k, rival)
    return Pair(
        estimate=float(found.estimate[k, rival]) if has_estimate else None,
        lower=float(lower),
        upper=float(upper),
        better=standings.better(k, rival),
        breakdown=standings.breakdown(k, rival),
        breakdown_multiple=float(-standings.unbiased[lead] / found.bias[lead])
        if lead and found.bias[lead] > 0
        else None,
        radius=float(found.radius[both].max()),
        paper_radius=float(found.paper_radius[both].max()),
        bias_allowance=float(found.bias[both].max()),
    )
