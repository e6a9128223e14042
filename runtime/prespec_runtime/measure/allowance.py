"""What the declared drift adds to each end of the interval."""

import math
from collections.abc import Callable
from typing import NamedTuple

from prespec_compiler.plan import Drift
from prespec_runtime.measure import drift
from prespec_runtime.measure.ages import epsilon_at
from prespec_runtime.measure.bound_error import widening
from prespec_runtime.measure.estimator import Measured
from prespec_runtime.measure.law import Law, Variable
from prespec_runtime.measure.shifts import Shifts
from prespec_runtime.results.measure import DriftBound


class Allowance(NamedTuple):
    bound: DriftBound
    errors: tuple[float, float]
    """For the bound's sampling error, below and above."""
    by_epsilon: drift.TotalVariation | None


def allowance(
    declared: Drift, mean_age: float, measured: Measured, variables: list[Variable], seed: int
) -> Allowance | None:
    """The allowance for labels of this mean age.

    Raises `Unsolvable` if the audited rows do not determine the coefficients.
    """
    if declared.kind not in ("tv", "ratio"):
        return None
    corpus, size, bounds = measured.equation.corpus, epsilon_at(declared, mean_age), None
    law = Law(corpus)
    covariates = [at for at in range(1, len(corpus.columns)) if at != corpus.label + 1]
    shifts_of: Callable[[Law], Shifts]
    if declared.kind == "ratio":
        bound, shifts_of = (
            drift.covariate_shift(law, covariates, size),
            lambda own: drift.scaled_mass(own, covariates, size),
        )
    else:
        bounds = drift.TotalVariation(law, variables)
        bound, shifts_of = bounds.bound(size), lambda own: drift.moved_mass(own, own.cover(variables), size)
    if len(variables) == 1 and not variables[0].continuous:
        # The mean of a flag moves by ε, or to the end of its range, whatever the audit's own share was.
        ends, reached = variables[0].values, measured.interval
        lowest, highest = max(ends.min(), reached.lower - size), min(ends.max(), reached.upper + size)
        beyond = reached.lower + bound.lower - lowest, highest - reached.upper - bound.upper
        return Allowance(bound, (max(0.0, float(beyond[0])), max(0.0, float(beyond[1]))), bounds)
    errors = widening(measured, law, shifts_of, seed) if 0 < bound.upper - bound.lower < math.inf else (0.0, 0.0)
    return Allowance(bound, errors, bounds)
