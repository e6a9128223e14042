"""The short summary that a run prints."""

import textwrap

from prespec_compiler.diagnostics import counted, printable
from prespec_reports import registration, unestimated, wording
from prespec_reports.labels import Labels
from prespec_reports.opening import cards, cautions, summary_line
from prespec_runtime.results.study import NotEstimable, Results

_WIDTH = 100


def render_summary(results: Results) -> str:
    labels = Labels(results)
    lines, results = [results.study.title, ""], labels.applied(results)
    for name, card in zip(results.claims, cards(results, labels), strict=False):
        lines += [f"{card.verdict:<10} {name}", _indented(card.sentence)]
        if results.claims[name].reason:
            lines.append(_indented(card.detail))
    for name, finding in results.analyses.items():
        grade = "not estimable" if isinstance(finding, NotEstimable) else finding.grade
        lines += [
            f"{'analysis':<10} {name}: {wording.rows(finding.rows, finding)}, {grade}",
            _indented(summary_line(finding)),
        ]
        if isinstance(finding, NotEstimable):
            for level, group in finding.groups.items():
                lines.append(_indented(f"Where {finding.by} is “{level}”: {summary_line(group)}"))
        lines += map(_indented, unestimated.notes(finding))
        lines += [_indented(f"Warning: {caution}") for caution in cautions(finding)]
    for cohort in results.cohorts.values():
        lines += [f"{'unmatched':<10} {counted(spare.count, 'row')} of {spare.table}" for spare in cohort.unmatched]
    if results.registration.versions:
        lines += [
            f"{results.registration.status:<10} {results.registration.versions[-1].digest}",
            _indented(registration.standing(results.registration)),
            *(_indented(f"Caution: {caution}") for caution in registration.cautions(results.registration)),
        ]
    return printable("\n".join(lines))


def _indented(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=" " * 11, subsequent_indent=" " * 11)
