"""Libraries that can be installed and yet fail to load."""

from importlib import import_module

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import Effect, Plan

_OPENMP_REMEDY = (
    "Install OpenMP: `brew install libomp` on macOS, `apt install libgomp1` on Debian or Ubuntu, or the Visual C++"
    " Redistributable on Windows. `learner forest` does without it."
)


def require_libraries(plan: Plan) -> None:
    """Refuse a plan that this computer cannot run. LightGBM's wheels rely on the system's OpenMP."""
    if any(isinstance(call, Effect) and call.learner == "boosting" for call in plan.analyses):
        try:
            import_module("lightgbm")
        except (OSError, ImportError) as error:
            message = "`learner boosting` needs LightGBM, which cannot be loaded on this computer"
            raise refusal(Code.FILE, message, _OPENMP_REMEDY, reason=str(error)[:400]) from None
