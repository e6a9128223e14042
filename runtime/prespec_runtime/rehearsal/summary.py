"""From the runs to shares and medians, each with its simulation error."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from prespec_runtime.rehearsal.record import Median, Performance, Power, Rehearsed, Share
from prespec_runtime.rehearsal.trial import Run, Trial

_Z = statistics.NormalDist().inv_cdf(0.975)
_MOST_REFUSALS = 5


def summarise(trial: Trial, runs: Sequence[Run]) -> Rehearsed:
    """At least one run must have an answer."""
    call, answered = trial.world.call, [run for run in runs if not run.refusal]

    def performance(level: str | None) -> Performance:
        scores = [run.scores[level] for run in answered]
        return Performance(
            rows=scores[0].rows,
            nominal=1 - (scores[0].error_rate or 0.0),
            coverage=share(sum(score.covered for score in scores), len(scores)),
            half_width=median([score.half_width for score in scores]),
            target_met=share(sum(bool(score.target_met) for score in scores), len(runs)) if call.target else None,
        )

    def power(name: str, statement: str) -> Power:
        verdicts = Counter(run.verdicts[name] for run in answered)
        counts = verdicts["supported"], verdicts["refuted"], verdicts["undecided"], sum(run.true[name] for run in runs)
        return Power(statement, *(share(count, len(runs)) for count in counts))

    return Rehearsed(
        kind=str(call.__struct_config__.tag),
        simulation=trial.design.notes,
        covers=trial.world.covers,
        target=float(Fraction(call.target)) if call.target else None,
        overall=performance(None),
        groups={level: performance(level) for level in answered[0].scores if level is not None},
        claims={claim.name: power(claim.name, claim.statement.text) for claim in call.claims},
        refused=share(len(runs) - len(answered), len(runs)),
        refusals=dict(Counter(run.refusal[0].message for run in runs if run.refusal).most_common(_MOST_REFUSALS)),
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
