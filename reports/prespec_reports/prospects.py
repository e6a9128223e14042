"""What `prespec plan` prints."""

import math
import textwrap

from prespec_compiler.diagnostics import counted, printable
from prespec_reports import numbers
from prespec_reports.measure import plan_sentence
from prespec_runtime.prospects import Prospect, Prospects

_WIDTH, _MARGIN = 100, " " * 11
_VERDICTS = {"met": "should be met", "missed": "would be missed", "cannot be met": "cannot be met"}


def render_prospects(prospects: Prospects) -> str:
    lines = [prospects.study.title]
    for name, found in prospects.analyses.items():
        lines += ["", f"{found.kind:<10} {name}" + (f": {counted(found.rows, 'row')}" if found.rows else "")]
        paragraphs = [" ".join(_sentences(found)), plan_sentence(found.audit_plan) if found.audit_plan else ""]
        paragraphs += [
            f"Subgroup {level}: {' '.join(_sentences(own, ' of its own') + own.notes)}"
            for level, own in found.groups.items()
        ]
        lines += [
            textwrap.fill(text, _WIDTH, initial_indent=_MARGIN, subsequent_indent=_MARGIN)
            for text in filter(None, paragraphs + found.notes)
        ]
    return printable("\n".join(lines))


def _sentences(found: Prospect, whose: str = "") -> list[str]:
    size, sentences = found.size, []
    if found.half_width is not None:
        error = f" (simulation error {numbers.plain(found.simulation_error, 1)})" if found.simulation_error else ""
        planned = f" with {counted(size.planned, size.of)}" if size and size.planned else ""
        sentences.append(f"Expect a half-width of {numbers.plain(found.half_width)}{error}{planned}.")
    if found.target is not None and found.status != "unknown":
        gap = math.inf if found.half_width is None else abs(found.half_width - found.target)
        close = found.status != "cannot be met" and gap < 2 * (found.simulation_error or 0)
        verdict = "is too close to call" if close else _VERDICTS[found.status]
        sentences.append(f"The target of {numbers.in_full(found.target)} {verdict}.")
    if size and size.needed and found.target is not None:
        subject = f"The target of {numbers.in_full(found.target)}" if found.status == "unknown" else "It"
        sentences.append(
            f"{subject} needs {'about ' * bool(found.simulation_error)}{counted(size.needed, size.of)}{whose}."
        )
    if found.reason and found.floor == found.half_width:
        sentences.append(found.reason)
    elif found.floor and found.reason:
        floor = "unbounded" if math.isinf(found.floor) else f"at {numbers.at_least(found.floor)} or more"
        sentences.append(f"{found.reason.removesuffix('.')}: the half-width stays {floor}.")
    return sentences
