"""What the report says about any analysis that estimates one number."""

from collections.abc import Mapping
from typing import Protocol

from prespec_reports import numbers, wording
from prespec_reports.document import Block, Section, table
from prespec_reports.figures import Bar, forest
from prespec_runtime.results import ClaimResult, EffectFinding, MeasureFinding

Estimated = EffectFinding | MeasureFinding


class _Interval(Protocol):
    @property
    def lower(self) -> float: ...

    @property
    def upper(self) -> float: ...


def bar(label: str, of: _Interval, point: float | None, note: str = "", *, strong: bool = False) -> Bar:
    return Bar(label, of.lower, of.upper, point, numbers.interval(of.lower, of.upper), note, strong)


def headline(subject: str, finding: Estimated) -> str:
    low, high = numbers.between(finding.lower, finding.upper)
    if not _estimate(finding):
        return f"All that can be said of {subject} is that it lies between {low} and {high}."
    return f"The estimate of {subject} is {_estimate(finding)}, with an interval from {low} to {high}."


def _estimate(finding: Estimated) -> str:
    return "" if finding.estimate is None else numbers.beside(finding.estimate, finding.se or 0)


def claim_words(subject: str, result: ClaimResult, finding: Estimated) -> tuple[str, str]:
    limits = [limit.replace("-", "−") for limit in result.claim.numbers]
    relation = {"above": "above {}", "below": "below {}", "within": "between {} and {}"}[result.claim.relation]
    low, high = numbers.ends(result)
    evidence = f"It lies between {low} and {high}, {wording.sureness(finding)}."
    return (
        f"{subject} is {relation.format(*limits)}",
        evidence + f" The estimate is {_estimate(finding)}." * bool(_estimate(finding)),
    )


def subgroups(by: str | None, groups: Mapping[str, Estimated], axis: str, reference: float | None) -> list[Block]:
    if not groups:
        return []
    bars = [bar(level, group, group.estimate, strong=True) for level, group in groups.items()]
    rows = [
        [
            level,
            f"{group.rows:,}",
            _estimate(group),
            numbers.plain(group.se),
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
    figure = forest(f"By {by}", wording.SUBGROUPS, axis, bars, reference)
    return [Section(f"Subgroups by {by}", [figure, table("Subgroups", "Each is analysed by itself.", columns, rows)])]
