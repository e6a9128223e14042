"""What the report says about an analysis or a subgroup that is not estimable."""

from prespec_reports import numbers, wording
from prespec_reports.document import Block, table
from prespec_reports.kinds import kind_of
from prespec_runtime.results.finding import Scope
from prespec_runtime.results.study import NotEstimable


def headline(analysis: NotEstimable) -> str:
    subject = "The overall result" if analysis.groups else "This analysis"
    return f"{subject} is not estimable. {analysis.reason}"


def estimable_subgroups(analysis: NotEstimable) -> list[Block]:
    """A table of the subgroups that have a result, although the whole cohort has none."""
    rows = [
        [level, numbers.count(group.rows), kind_of(group).headline(group), wording.met(group)]
        for level, group in analysis.groups.items()
    ]
    columns = [(str(analysis.by), "t"), ("Rows", "n"), ("Finding", "t"), ("Target", "t")]
    return [table("Subgroups", "Each is analysed by itself.", columns, rows)] if rows else []


def missing_subgroups(analysis: Scope) -> list[Block]:
    """A table of the subgroups that are not estimable, with the reasons."""
    rows = [
        [level, numbers.count(gap.rows), numbers.count(gap.dropped), gap.reason]
        for level, gap in analysis.not_estimable.items()
    ]
    columns = [(str(analysis.by), "t"), ("Rows", "n"), ("Dropped", "n"), ("Reason", "t")]
    caption = "The other subgroups' intervals are no narrower for the lack of these."
    return [table("Subgroups that are not estimable", caption, columns, rows)] if rows else []


def notes(analysis: Scope) -> list[str]:
    """A line for each subgroup that is not estimable."""
    return [
        f"Not estimable where {analysis.by} is “{level}”: {gap.reason}" for level, gap in analysis.not_estimable.items()
    ]
