"""Phrases that every kind of analysis shares."""

from collections.abc import Mapping, Sequence

from prespec_compiler.diagnostics import counted, listing
from prespec_compiler.statements import FORMS
from prespec_reports import numbers
from prespec_runtime.results.compare import CompareFinding
from prespec_runtime.results.finding import Finding, Scope

GRADES = {
    "exact": "the bounds follow from the assumptions by arithmetic alone, and no probability is involved",
    "finite-sample": "the stated confidence holds at this sample size",
    "asymptotic": "the stated confidence is approached in large samples",
}


def met(finding: Finding) -> str:
    return "" if finding.target_met is None else "met" if finding.target_met else "missed"


def names(words: Sequence[str], most: int = 8) -> str:
    return listing(words, quote="", most=most)


def quoted(words: Sequence[str]) -> str:
    return names([f"“{word}”" for word in words])


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def rows(count: int, finding: Scope) -> str:
    return f"{count:,} {finding.rows_are}" if finding.rows_are and count != 1 else counted(count, "row")


def units(finding: Finding, *, squared: bool = False) -> str:
    """To follow a number."""
    return f" {'squared ' * squared}{finding.units}" if finding.units else ""


def axis(label: str, finding: Finding, *, squared: bool = False) -> str:
    return f"{label} ({units(finding, squared=squared).strip()})" if finding.units else label


def declared(finding: Finding, *forms: str) -> str | None:
    """What follows the keywords in the analysis's statement of one of these forms, if it has one."""
    said = [one for one in finding.statements if one.form in forms]
    return ", ".join(one.text.removeprefix(FORMS[one.form].opening).strip() for one in said) if said else None


def is_plain_arithmetic(finding: Finding) -> bool:
    """Whether every true effect is known: there is a benchmark on each row, with no noise and no bias."""
    if not isinstance(finding, CompareFinding):
        return False
    return finding.noiseless and finding.selected is not None and not finding.largest_bias


def sureness(finding: Finding) -> str:
    if is_plain_arithmetic(finding):
        return "by exact arithmetic on these rows"
    if finding.error_rate is None:
        return "for all effects that the assumptions allow"
    return f"with {numbers.confidence(finding.error_rate)} confidence"


def subgroups(groups: Mapping[str, Finding]) -> str:
    """Exact bounds, and a lone subgroup, pay nothing for holding together."""
    if sum(group.error_rate is not None for group in groups.values()) < 2:
        return ""
    return "The subgroups' intervals hold together, so each is wider than it would be alone."


def target(finding: Finding) -> str:
    if finding.target is None:
        return ""
    wanted, reached = numbers.in_full(finding.target), numbers.against(finding.half_width, finding.target)
    wanted += units(finding, squared=isinstance(finding, CompareFinding))
    return f"The target half-width of {wanted} is {met(finding)}: it came to {reached}."
