"""A `measure` analysis before its data exist: the corpus is taken as endless, and the drift bound as Kε."""

import math
from fractions import Fraction

from prespec_compiler import literals
from prespec_compiler.plan import Measure
from prespec_runtime.distributions import normal_above
from prespec_runtime.measure.refresh import Refresh, audit_plan
from prespec_runtime.results import Prospect


def prospect(call: Measure, alpha: float) -> Prospect:
    given = {let.name: float(literals.constant_value(let.value) or 0) for let in call.planning}
    lacking = [f"`planning {name}`" for name in ("sd", "sensitivity") if name not in given]
    if lacking or not (call.costs and call.target and call.drift.rate):
        lacking += ["`cost`"] * (not call.costs)
        return Prospect(kind="measure", notes=[f"A refresh plan needs {' and '.join(lacking)}."])
    target, rate, per_label, per_audit = (float(Fraction(text)) for text in (call.target, call.drift.rate, *call.costs))
    variance, sensitivity, z = given["sd"] ** 2, given["sensitivity"], normal_above(alpha / 2)
    refresh = Refresh(target, z, rate, per_label, per_audit, variance, variance, math.inf, sensitivity.__mul__)
    plan = audit_plan(refresh, str(call.drift.period), sensitivity, None)
    notes = ["This is for the whole cohort; each subgroup needs more."] * bool(call.by)
    return Prospect(kind="measure", target=target, audit_plan=plan, notes=notes)
