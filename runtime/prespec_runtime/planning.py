"""Whether a study can meet its targets, before any outcome exists."""

from prespec_compiler.plan import Measure, Plan
from prespec_runtime.executor import error_rates
from prespec_runtime.measure.planning import prospect
from prespec_runtime.results import Prospect, Prospects


def prospects(plan: Plan) -> Prospects:
    found = {}
    for call in plan.analyses:
        found[call.name] = (
            prospect(call, error_rates(plan, 0)[0]) if isinstance(call, Measure) else Prospect(kind="compare")
        )
    return Prospects("prespec-prospects/1", plan.study, found)
