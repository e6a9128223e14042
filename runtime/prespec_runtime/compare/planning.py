"""A `compare` analysis before its benchmarks exist.

The width of a pair's interval rests on the forecasts, the noise, the bias and the boxes' widths, and not on where the
benchmarks fall. An exact box is one whose ends have no noise.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from msgspec import structs

from prespec_compiler.plan import Compare, Dependence, Noise
from prespec_compiler.terms import Column, number
from prespec_runtime.compare.dependence import Clusters, Copies, Independent, Shock
from prespec_runtime.compare.differences import differences
from prespec_runtime.compare.evidence import Evidence
from prespec_runtime.compare.inputs import models_of, needs, noisy_evidence
from prespec_runtime.compare.risk import risks
from prespec_runtime.job import Job, Part
from prespec_runtime.planning import Outlook, Unplannable, is_shared, outcome_joins
from prespec_runtime.prospects import Prospect, Size
from prespec_runtime.tables.selection import Need

_ZERO = number(0)


def foresee(call: Compare, outlook: Outlook) -> dict[str | None, Prospect]:
    stand_in = _stand_in(call, outlook)
    job = outlook.job([*needs(stand_in, outlook.frame), *(Need("planning", term) for term in outlook.given.values())])
    evidence = _placed(noisy_evidence(stand_in, job), outlook, job)
    if call.noise:
        _require_own_errors(call, evidence, outlook, job)
    if call.missing_benchmark:
        outlook.notes.append("Every unit is taken to get a benchmark. Each that does not will widen the intervals.")
    if call.restrictions:
        outlook.notes.append("This is for the boxes alone. The restrictions can only narrow it, by an unknown amount.")
    return {part.level: _prospect(call, evidence.among(part.members), part, outlook) for part in job.parts}


def _stand_in(call: Compare, outlook: Outlook) -> Compare:
    """The call with guesses in place of all that is not frozen, and with every answer at 0."""
    outlook.require_known(*(forecast.value for forecast in call.forecasts))
    noise = call.noise or Noise("gaussian", (_ZERO, _ZERO), None, None)
    guessed = bool(outlook.unknown(*noise.scales))
    wanted = {"se": "the scale of each unit's noise"} if guessed else {}
    if call.box:
        wanted["width"] = "the width of each unit's box"
    if len(models_of(call, outlook.frame)) == 1:
        wanted["truth"] = "each unit's expected effect, on which the width for a single model rests"
        if not call.restrictions:
            wanted["spread"] = "the standard deviation of the effects around it"
    outlook.require(wanted)
    if guessed:
        noise = structs.replace(noise, scales=(outlook.given["se"],) * len(noise.scales))
    elif "se" in outlook.given:
        outlook.notes.append("The noise is known already, and is used in place of `planning se`.")
    if noise.df:
        outlook.require_known(noise.df)
    dependence = call.dependence or Dependence("independent", None)
    if dependence.kind == "correlation" and not (outlook.context.folder / str(dependence.argument)).exists():
        raise Unplannable(f"The correlation matrix `{dependence.argument}` does not exist yet. Supply it.")
    return structs.replace(
        call,
        benchmark=call.benchmark and _ZERO,
        box=call.box and (_ZERO, _ZERO),
        noise=structs.replace(noise, variance=None),
        dependence=dependence,
        missing_benchmark=None,
    )


def _require_own_errors(call: Compare, evidence: Evidence, outlook: Outlook, job: Job) -> None:
    """A run refuses one benchmark that stands for several units whose errors are declared to be separate."""
    dependence, counted = evidence.dependence, evidence.weights > 0
    rows = job.selection.rows[counted]
    if isinstance(dependence, Clusters):
        clusters = dependence.codes[counted]
    elif isinstance(dependence, Independent) or (isinstance(dependence, Shock) and dependence.limit < 1):
        clusters = rows
    else:
        return
    for table in outcome_joins(outlook.plan, outlook.frame, call.box or filter(None, [call.benchmark])):
        if not outlook.unknown(*map(Column, table.key)) and is_shared(table, outlook.frame, rows, clusters):
            raise Unplannable(
                f"Rows whose errors are declared to be separate share one row of `{table.name}`, which a run refuses. "
                f"Write `dependence clusters {table.key[0]}`."
            )


def _placed(evidence: Evidence, outlook: Outlook, job: Job) -> Evidence:
    """With boxes of the planned width and, for a single model, answers as far from its forecasts as is expected."""
    selection, middle, width = job.selection, evidence.low, evidence.low
    if evidence.is_box:
        width = selection.numbers(term := outlook.given["width"])
        selection.require(width >= 0, [term], "`planning width` is negative", "It must be 0 or more.")
    if len(evidence.forecasts) == 1:
        forecast, noise = evidence.forecasts[0], evidence.sd_low * (not evidence.is_box)
        miss = forecast - selection.numbers(outlook.given["truth"])
        middle = forecast + np.sqrt(miss**2 + (outlook.number("spread") or 0) ** 2 + noise**2)
    return replace(evidence, low=middle - width / 2, high=middle + width / 2)


def _prospect(call: Compare, evidence: Evidence, part: Part, outlook: Outlook) -> Prospect:
    dependence, counted = evidence.dependence, evidence.weights > 0
    kind = call.dependence.kind if call.dependence else None
    clusters = isinstance(dependence, Clusters) and kind == "clusters" and len(np.unique(dependence.codes[counted]))
    planned, grows = clusters or int(counted.sum()), kind not in (None, "arbitrary")
    causes = {
        "the allowance for bias": (evidence.bias_high > evidence.bias_low).any(),
        "the width of the boxes": (evidence.high > evidence.low).any(),
        "the common shock": isinstance(dependence, Shock),
        "errors that may all move together": kind == "arbitrary",
    }
    noisy = evidence.sd_low.any() or evidence.sd_high.any()
    if not noisy and not any(causes.values()):
        return Prospect(rows=len(counted), **outlook.status(0.0, 0.0))

    width = _half_width(evidence, part.alpha, outlook.plan.study.seed)
    now, floor = width(1), width(math.inf if grows else 1)
    floor *= floor > 1e-9 * now
    found = Prospect(rows=len(counted), **outlook.status(now, floor))
    if grows:
        needed = outlook.fewest(lambda size: width(size / planned))
        found.size = Size("cluster" if clusters else "unit", planned, needed)
    if floor:
        named = " and ".join(cause for cause, holds in causes.items() if holds)
        found.reason = f"More units do not average away {named or 'what is unknown about the noise'}."
    if call.restrictions:
        found.floor = found.reason = None
        if not found.target_met:
            found.status, found.target_met = "unknown", None
    return found


def _half_width(evidence: Evidence, alpha: float, seed: int) -> Callable[[float], float]:
    """As a function of how many copies of these units there are. A shock is common to all copies."""
    dependence = evidence.dependence

    def copied(copies: float) -> Evidence:
        own = replace(dependence, copies=copies) if isinstance(dependence, Shock) else Copies(dependence, copies)
        return replace(evidence, dependence=own)

    def of_risk(copies: float) -> float:
        levels = risks(copied(copies), alpha)
        return float(levels.upper[0] - levels.lower[0]) / 2

    if len(evidence.forecasts) == 1:
        return cache(of_risk)
    found = differences(evidence, alpha, seed)

    def of_pairs(copies: float) -> float:
        shock = isinstance(dependence, Shock)
        radius = differences(copied(copies), alpha, seed).radius if shock else found.radius / math.sqrt(copies)
        upper = found.plain + radius + found.bias
        return float((upper + upper.T).max()) / 2

    return cache(of_pairs)
