"""What can be planned before any outcome exists."""

from prespec_compiler.plan import Measure, Plan
from prespec_runtime.executor import error_rates
from prespec_runtime.measure.planning import prospect
from prespec_runtime.results import Prospect, Prospects


def prospects(plan: Plan) -> Prospects:
    found = {
        call.name: prospect(call, error_rates(plan, 0)[0])
        if isinstance(call, Measure)
        else Prospect(kind=str(call.__struct_config__.tag), notes=["Only `measure` can be planned."])
        for call in plan.analyses
    }
    return Prospects("prespec-prospects/1", plan.study, found)
