"""A rehearsal, for the terminal."""

import textwrap

from prespec_compiler.diagnostics import counted, printable
from prespec_reports import numbers
from prespec_runtime.rehearsal.record import Performance, Power, Rehearsal, Rehearsed, Share

_WIDTH, _MARGIN = 100, 11


def render_rehearsal(rehearsal: Rehearsal) -> str:
    pilots = "".join(f" {file} stands in for `{table}`." for table, file in rehearsal.pilots.items())
    opening = (
        f"A rehearsal on simulated outcomes: {counted(rehearsal.runs, 'run')}, seed {rehearsal.study.seed}. "
        f"Of the study's own files, only keys and frozen columns were read.{pilots}"
        " Brackets give the simulation error, as 95% intervals."
    )
    lines = [rehearsal.study.title, "", textwrap.fill(opening, _WIDTH)]
    for name, found in rehearsal.analyses.items():
        lines += ["", *_analysis(name, found)]
    for name, faults in rehearsal.skipped.items():
        lines += ["", *(_entry("skipped", f"{name}: {fault.message}. {fault.remedy}") for fault in faults)]
    return printable("\n".join(lines))


def _analysis(name: str, found: Rehearsed) -> list[str]:
    lines = [
        _entry(found.kind, f"{name}: {counted(found.overall.rows, 'row')}"),
        _entry("simulated", " ".join(found.simulation)),
        _entry("coverage", f"{_coverage(found.overall)}, of {found.covers}"),
        _entry("half-width", _width(found.overall, found.target)),
    ]
    for level, group in found.groups.items():
        lines.append(
            _entry("subgroup", f"{level}: coverage {_coverage(group)}; half-width {_width(group, found.target)}")
        )
    for level, reason in found.not_estimable.items():
        lines.append(_entry("subgroup", f"{level}: not estimable in any run. {reason}"))
    lines += [_entry("claim", f"{claim}: {_power(power)}") for claim, power in found.claims.items()]
    causes = "".join(f"; {counted(count, 'run')}: {message}" for message, count in found.refusals.items())
    return [*lines, _entry("refused", f"{_share(found.refused)} of runs{causes}")]


def _coverage(found: Performance) -> str:
    promised = numbers.confidence(round(1 - found.nominal, 12))
    among = (
        f" in the {1 - found.not_estimable.share:.1%} of runs with an interval," if found.not_estimable.share else ""
    )
    return f"{_share(found.coverage)}{among} against a promised {promised}"


def _width(found: Performance, target: float | None) -> str:
    width = found.half_width
    text = f"median {numbers.plain(width.median)} ({numbers.at_least(width.lower)} to {numbers.at_most(width.upper)})"
    if found.target_met and target is not None:
        text += f"; the target of {numbers.in_full(target)} is met in {_share(found.target_met)} of runs"
    return text


def _power(power: Power) -> str:
    truth = {0.0: "false in every run", 1.0: "true in every run"}.get(power.true.share, f"true in {_share(power.true)}")
    if power.not_estimable.share == 1:
        return "not estimable in any run"

    verdicts = f"supported in {_share(power.supported)} of runs, refuted in {_share(power.refuted)}"
    if power.not_estimable.share:
        verdicts += f", not estimable in {_share(power.not_estimable)}"
    return f"{verdicts}; {truth}"


def _share(of: Share) -> str:
    return f"{of.share:.1%} ({100 * of.lower:.1f} to {100 * of.upper:.1f})"


def _entry(label: str, text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=label.ljust(_MARGIN), subsequent_indent=" " * _MARGIN)
