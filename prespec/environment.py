"""The versions of Python and of the libraries behind a run, and which analyses they can change by more than rounding."""

import platform
import sys
from functools import cache
from importlib.metadata import version

from prespec_compiler.plan import Analysis, Compare, Effect, Measure

_LIBRARIES = ("clarabel", "cvxpy", "highspy", "lightgbm", "numpy", "polars", "scikit-learn", "scipy")
_ARITHMETIC = ("numpy", "scipy", "platform")
"""These change only last digits, but a last digit can move a tree's split or a solver's step."""
_SOLVERS = ("clarabel", "cvxpy", "highspy", *_ARITHMETIC)
_TREES = {"forest": ("scikit-learn", *_ARITHMETIC), "boosting": ("lightgbm", *_ARITHMETIC)}


@cache
def environment() -> dict[str, str]:
    """This computer's versions, by name. It loads none of the libraries."""
    python = {"python": platform.python_version(), "platform": f"{sys.platform}-{platform.machine()}"}
    return python | {name: version(name) for name in _LIBRARIES}


def sensitive_to(call: Analysis) -> tuple[str, ...]:
    """The parts of the environment that the analysis's numbers depend on, where no certificate stands in for a solver."""
    match call:
        case Effect():
            return _TREES.get(call.learner, ())
        case Compare() if call.restrictions:
            return _SOLVERS
        case Measure() if call.regressor is not None and call.drift.kind != "none":
            return _SOLVERS
    return ()
