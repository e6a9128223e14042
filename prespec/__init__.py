"""Check and run study plans. See docs/commands.md."""

from prespec.api import Outcome, Spec, SpecError, load
from prespec_compiler.diagnostics import Diagnostic, PrespecError, VerificationError

__all__ = ["Diagnostic", "Outcome", "PrespecError", "Spec", "SpecError", "VerificationError", "load"]
