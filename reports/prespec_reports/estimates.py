"""What the report says about any analysis that estimates one number."""

from collections.abc import Mapping
from typing import Protocol

from prespec_reports import numbers, wording
from prespec_reports.document import Block, Section, table
from prespec_reports.figures import Bar, forest
from prespec_runtime.results.effect import EffectFinding
from prespec_runtime.results.measure import MeasureFinding
from prespec_runtime.results.study import ClaimResult

Estimated = EffectFinding | MeasureFinding


class _Interval(Protocol):
    @property
    def lower(self) -> float: ...

    @property
    def upper(self) -> float: ...


def bar(label: str, of: _Interval, dot: float | None, note: str = "", *, strong: bool = False) -> Bar:
    return Bar(label, of.lower, of.upper, dot, numbers.interval(of.lower, of.upper), note, strong)


def headline(subject: str, finding: Estimated) -> str:
    low, high = numbers.between(finding.lower, finding.upper)
    if point(finding) is None:
        return (
            f"There is no estimate of {subject}, only bounds: it lies between {low} and {high}{wording.units(finding)}."
        )
    level = numbers.confidence(finding.error_rate or 0)
    return f"The estimate of {subject} is {_estimate(finding)}{wording.units(finding)} ({level} interval: {low} to {high})."


def point(finding: Estimated) -> float | None:
    """Under unrestricted drift, an old audit's estimate says nothing of the value that the interval is for."""
    return None if isinstance(finding, MeasureFinding) and finding.has_only_bounds else finding.estimate


def _estimate(finding: Estimated) -> str:
    return numbers.beside(point(finding), finding.lower, finding.upper)


def claim_words(subject: str, result: ClaimResult, finding: Estimated) -> tuple[str, str]:
    limits = [limit.replace("-", "−") for limit in result.claim.numbers]
    relation = {"above": "above {}", "below": "below {}", "within": "between {} and {}"}[result.claim.relation]
    low, high = numbers.ends(result)
    return f"{subject} is {relation.format(*limits)}", wording.sentences(
        f"It lies between {low} and {high}{wording.units(finding)}, {wording.sureness(finding)}.",
        _estimate(finding) and f"The estimate is {_estimate(finding)}.",
    )


def subgroups(by: str | None, groups: Mapping[str, Estimated], axis: str, reference: float | None) -> list[Block]:
    if not groups:
        return []
    bars = [bar(level, group, point(group), strong=True) for level, group in groups.items()]
    rows = [
        [
            level,
            numbers.count(group.rows),
            _estimate(group),
            "" if point(group) is None else numbers.plain(group.se, 2),
            numbers.interval(group.lower, group.upper),
            wording.met(group),
        ]
        for level, group in groups.items()
    ]
    columns = [
        (str(by), "t"),
        ("Rows", "n"),
        ("Estimate", "n"),
        ("Standard error", "n"),
        ("Interval", "n"),
        ("Target", "t"),
    ]
    figure = forest(f"By {by}", wording.subgroups(groups), axis, bars, reference)
    return [Section(f"Subgroups by {by}", [figure, table("Subgroups", "Each is analysed by itself.", columns, rows)])]
