"""Phrases that every kind of analysis shares."""

from collections.abc import Sequence

from prespec_compiler.diagnostics import listing
from prespec_reports import numbers
from prespec_runtime.results import Finding

GRADES = {
    "exact": "Exact: these bounds follow from the assumptions by arithmetic alone. No probability is involved.",
    "finite-sample": "Finite-sample: if the assumptions hold, the stated confidence holds at this sample size.",
    "asymptotic": "Asymptotic: if the assumptions hold, the stated confidence is approached in large samples.",
}
SUBGROUPS = "The subgroups' intervals hold together, so each is wider than it would be alone."


def met(finding: Finding) -> str:
    return "" if finding.target_met is None else "met" if finding.target_met else "missed"


def names(words: Sequence[str], most: int = 8) -> str:
    return listing(words, quote="", most=most)


def sureness(finding: Finding) -> str:
    if finding.error_rate is None:
        return "for all effects that the assumptions allow"
    return f"with {numbers.confidence(finding.error_rate)} confidence"


def target(finding: Finding) -> str:
    if finding.target is None:
        return ""
    wanted = numbers.in_full(finding.target)
    return f"The target half-width of {wanted} is {met(finding)}: it came to {numbers.at_most(finding.half_width)}."
