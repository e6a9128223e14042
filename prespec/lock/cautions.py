"""Find everything that weakens a registration."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from prespec.lock import earlier_reports, precedents, traces
from prespec.lock.chain import Lock, Trace, broken
from prespec.lock.inputs import Inputs
from prespec.lock.outcomes import answer_tables, columns_behind
from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import AnyAnalysis, Compare, Measure, Plan
from prespec_compiler.terms import columns_of
from prespec_runtime.measure.sampling import draw
from prespec_runtime.results.cautions import Caution
from prespec_runtime.results.measure import MeasureFinding
from prespec_runtime.results.study import Results
from prespec_runtime.tables.cohort import early_cohorts


def traces_now(inputs: Inputs, lock_file: Path, lock: Lock | None) -> list[Trace]:
    """What shows that the outcomes may be known, although their columns are empty. A new plan's entry records it."""
    repositories = precedents.around(inputs, lock_file, lock)
    pilots = {digest for repository in repositories for digest in repository.locks.pilots}
    found = list(earlier_reports.in_the_folder(inputs, lock_file, pilots))
    for call, answers in answer_tables(inputs.plan).items():
        if table := inputs.tables.get(call.name):
            found += filter(None, [traces.undeclared_columns(inputs.plan, table, answers)])
    found += [trace for repository in repositories for trace in repository.before_now()]
    return list(dict.fromkeys(found))


def traces_at_first_run(inputs: Inputs, lock: Lock) -> list[Trace]:
    return [trace for table in inputs.tables.values() if (trace := traces.renamed_columns(lock, table))]


def shows_outcomes(trace: Trace) -> bool:
    return trace.code in ("earlier_report", "other_headers", "outcomes_in_history")


def _caution(trace: Trace) -> Caution:
    return Caution.of(trace.code, trace.columns or [trace.place])


def of_the_lock(lock: Lock) -> Iterator[Caution]:
    """The cautions that follow from the lock alone."""
    first, *amendments = lock.versions
    if first.outcomes_present and not any(map(shows_outcomes, first.traces)):
        yield Caution.of("outcomes_at_lock")
    if any(entry.outcomes_present for entry in amendments):
        yield Caution.of("amended_after_outcomes")
    if any(entry.discarded for entry in lock.entries):
        yield Caution.of("lock_discarded")
    yield from (_caution(trace) for entry in lock.entries for trace in entry.traces)

    if not any(entry.tables for entry in lock.versions):
        yield Caution.of("nothing_frozen")
    plan = lock.plan()
    if unfrozen := [name for call in plan.analyses for name in _unfrozen_design(plan, call)]:
        yield Caution.of("design_not_frozen", unfrozen)


def _unfrozen_design(plan: Plan, call: AnyAnalysis) -> set[str]:
    """An estimate's standard error cannot exist before the estimate does, so it counts with the outcome."""
    if not isinstance(call, Compare) or call.noise is None or call.restrictions:
        return set(call.unprotected)

    noise, dependence = call.noise, call.dependence
    errors = columns_behind(plan, call, columns_of(*noise.scales, *filter(None, [noise.df, noise.variance])))
    clusters = [dependence.argument] if dependence and dependence.kind == "clusters" and dependence.argument else []
    chosen = columns_behind(plan, call, [*columns_of(*call.bias or (), *call.missing_benchmark or ()), *clusters])
    return set(call.unprotected) - (errors - chosen)


class HistoryCheck(NamedTuple):
    cautions: list[Caution]
    gaps: list[str]
    """Why some of the history could not be read."""
    has_lock: bool


def of_the_history(inputs: Inputs, lock_file: Path, lock: Lock) -> HistoryCheck:
    found = precedents.around(inputs, lock_file, lock)
    cautions = [_caution(trace) for one in found for trace in one.before_the_plan()]
    has_lock = any(one.locks.holding(lock.entries[0]) for one in found)

    gaps = list(dict.fromkeys(gap for one in found for gap in one.repository.gaps))
    if gaps:
        cautions.append(Caution.of("history_not_read"))
    return HistoryCheck(cautions, gaps, has_lock)


def of_the_audits(inputs: Inputs, lock_file: Path, lock: Lock, results: Results) -> Iterator[Caution]:
    """Draw each audit again. The labelled rows are already known to be those of the lock's sample, if it has one."""
    for call in inputs.plan.analyses:
        if not isinstance(call, Measure) or not _is_sample(results.analyses[call.name]):
            continue
        audited = lock.samples.get(call.name) or inputs.audits({call.name: None}).get(call.name)
        if audited and audited == _drawn_again(call, inputs):
            continue

        is_said_to_be_drawn = any(entry.kind == "sample" and call.name in entry.samples for entry in lock.since_amended)
        if is_said_to_be_drawn and not call.unprotected:
            raise broken(lock_file, f"the lock's sample for `{call.name}` is not the one that its seed draws")
        yield Caution.of("audit_not_drawn", [call.name])


def _is_sample(finding: object) -> bool:
    """An audit of every row leaves nothing to choose, and under unrestricted drift the labels play no part."""
    return not isinstance(finding, MeasureFinding) or (finding.labels < finding.rows and not finding.has_only_bounds)


def _drawn_again(call: Measure, inputs: Inputs) -> list[str] | None:
    cohort = early_cohorts(inputs.plan, inputs.tables, inputs.context)[call.cohort]
    try:
        return sorted(draw(call, cohort, inputs.plan.study.seed, shown=()).keys)
    except PrespecError:  # The plan or the rows no longer allow a draw.
        return None
