"""Check and run study plans. See docs/python.md."""

from prespec.api import Checked, Spec, SpecError, check, load, parse
from prespec.methods import compare, effect, measure
from prespec.outcome import Outcome
from prespec_compiler.diagnostics import Diagnostic, PrespecError, VerificationError

__all__ = [
    "Checked",
    "Diagnostic",
    "Outcome",
    "PrespecError",
    "Spec",
    "SpecError",
    "VerificationError",
    "check",
    "compare",
    "effect",
    "load",
    "measure",
    "parse",
]
