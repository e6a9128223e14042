"""From the runs to shares and medians, each with its simulation error."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from prespec_compiler.plan import Claim
from prespec_runtime.rehearsal.record import Median, Performance, Power, Rehearsed, Share
from prespec_runtime.rehearsal.trial import Run, Trial

_Z = statistics.NormalDist().inv_cdf(0.975)
_MOST_REFUSALS = 5


def summarise(trial: Trial, runs: Sequence[Run]) -> Rehearsed:
    """The shares and medians of one analysis. At least one run must have an overall result."""
    call = trial.world.call
    has_target = bool(call.target)
    scored = {level for run in runs for level in run.scores}
    levels = [level for level in trial.design.parts() if level is not None and level in scored]
    refusals = Counter(run.refusal[0].message for run in runs if run.refusal)

    return Rehearsed(
        kind=str(call.__struct_config__.tag),
        simulation=trial.design.notes,
        covers=trial.world.covers,
        target=float(Fraction(call.target)) if call.target else None,
        overall=_performance(runs, None, has_target),
        groups={level: _performance(runs, level, has_target) for level in levels},
        claims={claim.name: _power(runs, claim) for claim in call.claims},
        refused=share(refusals.total(), len(runs)),
        refusals=dict(refusals.most_common(_MOST_REFUSALS)),
        not_estimable={level: why for run in runs for level, why in run.gaps.items() if level not in scored},
    )


def _performance(runs: Sequence[Run], level: str | None, has_target: bool) -> Performance:
    scores = [run.scores[level] for run in runs if level in run.scores]
    met = sum(bool(score.target_met) for score in scores)
    return Performance(
        rows=scores[0].rows,
        nominal=1 - (scores[0].error_rate or 0.0),
        coverage=share(sum(score.covered for score in scores), len(scores)),
        half_width=median([score.half_width for score in scores]),
        target_met=share(met, len(runs)) if has_target else None,
        not_estimable=share(len(runs) - len(scores), len(runs)),
    )


def _power(runs: Sequence[Run], claim: Claim) -> Power:
    """A claim about a subgroup without rows has no true value, and counts as not true."""
    verdicts = Counter(run.verdicts.get(claim.name, "not estimable") for run in runs)
    return Power(
        statement=claim.statement.text,
        supported=share(verdicts["supported"], len(runs)),
        refuted=share(verdicts["refuted"], len(runs)),
        undecided=share(verdicts["undecided"], len(runs)),
        not_estimable=share(verdicts["not estimable"], len(runs)),
        true=share(sum(run.true.get(claim.name, False) for run in runs), len(runs)),
    )


def share(count: int, total: int) -> Share:
    found, extra = count / total, _Z**2 / total
    se = math.sqrt(found * (1 - found) / total)
    centre, radius = (found + extra / 2) / (1 + extra), math.hypot(_Z * se, extra / 2) / (1 + extra)
    return Share(found, se, centre - radius if count else 0.0, centre + radius if count < total else 1.0)


def median(widths: list[float]) -> Median:
    """With too few draws for an interval, its ends are those that every width has."""
    ordered, count = sorted(widths), len(widths)
    rank = math.floor((count + 1 - _Z * math.sqrt(count)) / 2)
    ends = (ordered[rank - 1], ordered[-rank]) if rank > 0 else (0.0, math.inf)
    return Median(statistics.median(ordered), *ends)
