"""A `measure` analysis before its data exist: the corpus is taken as endless, and the drift bound as Kε."""

import math
from fractions import Fraction

from prespec_compiler.plan import Measure
from prespec_compiler.terms import Constant
from prespec_runtime.distributions import normal_above
from prespec_runtime.measure.refresh import Refresh, audit_plan
from prespec_runtime.results import Prospect


def prospect(call: Measure, alpha: float) -> Prospect:
    found, z = Prospect(kind="measure"), normal_above(alpha / 2)
    given = {let.name: float(Fraction(let.value.value)) for let in call.planning if isinstance(let.value, Constant)}
    if call.costs and call.target and call.drift.rate and {"sd", "sensitivity"} <= given.keys():
        costs, variance = (float(Fraction(cost)) for cost in call.costs), given["sd"] ** 2
        refresh = Refresh(
            float(Fraction(call.target)),
            z,
            float(Fraction(call.drift.rate)),
            next(costs),
            next(costs),
            variance,
            variance,
            math.inf,
            given["sensitivity"].__mul__,
        )
        found.audit_plan = audit_plan(refresh, str(call.drift.period), given["sensitivity"], None)
    return found
