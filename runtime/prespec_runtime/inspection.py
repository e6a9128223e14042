"""Check a study's files as far as they exist, without working out or showing an outcome."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from prespec_compiler.diagnostics import Diagnostic, PrespecError, counted, listing
from prespec_compiler.plan import Analysis, Compare, Measure, Plan, ReadTable
from prespec_compiler.terms import Column, Term
from prespec_runtime.concealment import concealing
from prespec_runtime.context import Context
from prespec_runtime.design_check import check_design
from prespec_runtime.estimability import reason_of
from prespec_runtime.executor import kind_of
from prespec_runtime.stream import NoRows, Stream
from prespec_runtime.tables.cohort import Cohort, early_cohorts
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.partitioned import Partitioned
from prespec_runtime.tables.selection import Need
from prespec_runtime.tables.shelf import AnyTable, read_tables, used_tables


def inspect_data(plan: Plan, context: Context) -> list[str]:
    """A line for each file, cohort and analysis.

    Raises the faults that a run would meet in choosing its rows. The last lines are those of `check_design`.
    """
    return concealing(plan.columns, partial(_inspect, plan, context))


def _inspect(plan: Plan, context: Context) -> list[str]:
    tables = read_tables(plan, context, early=True)
    cohorts = early_cohorts(plan, tables, context)
    lines = [_table_line(call, tables.get(call.name)) for call in used_tables(plan)]
    faults: list[Diagnostic] = []
    without_rows: list[NoRows] = []
    for declared in plan.cohorts:
        if (cohort := cohorts.get(declared.name)) is None:
            lines.append(f"Cohort `{declared.name}`: waits for the table `{declared.table}`.")
            continue
        lines += _cohort_lines(cohort)
        for call in (call for call in plan.analyses if call.cohort == declared.name):
            try:
                lines += _analysis_lines(call, plan, cohort, tables, context)
            except NoRows as error:
                without_rows.append(error)
                lines.append(f"Analysis `{call.name}`: has no row to analyse. {reason_of(error)}")
            except PrespecError as error:
                faults += error.diagnostics

    if len(without_rows) == len(plan.analyses):
        faults += [fault for error in without_rows for fault in error.diagnostics]
    if faults:
        raise PrespecError(*faults)
    return lines + check_design(plan, tables, context)


def _table_line(call: ReadTable, table: AnyTable | None) -> str:
    if table is None:
        return f"Table `{call.name}`: its file is absent or has no rows yet."
    file = table.describe()
    line = f"Table `{call.name}`: {counted(file.rows, 'row')} from {file.file} ({file.reading})."
    absent = [spec.name for spec in call.columns if spec.name not in table.specs and not table.groups.get(spec.name)]
    line += f" It has no column {listing(absent, last='or')} yet." if absent else ""
    lacking = _lacking_in_places(table)
    return line + (f" Some of its files have no column {listing(lacking, last='or')} yet." if lacking else "")


def _lacking_in_places(table: AnyTable) -> list[str]:
    """The columns that only some of the table's files have. A run needs them in all."""
    counts = table.census.rows_with if isinstance(table, Partitioned) else {}
    return sorted(name for name, rows in counts.items() if rows < table.height)


def _cohort_lines(cohort: Cohort) -> list[str]:
    call, summary = cohort.call, cohort.summary()
    line = f"Cohort `{call.name}`: {counted(summary.rows, 'row')}"
    if not _all_frozen(cohort.outline, *call.filters):
        line += ", before filters on columns that are not frozen"
    elif call.filters:
        line += f", of which the filters keep {summary.rows - summary.filtered:,}"
    lines = [f"{line}."]
    for spare in summary.unmatched:
        names = listing(cohort.joined[spare.table].call.key)
        lines.append(f"Its join on {names} leaves out {counted(spare.count, 'row')} of `{spare.table}`.")
    return lines


def _analysis_lines(
    call: Analysis, plan: Plan, cohort: Cohort, tables: Mapping[str, AnyTable], context: Context
) -> list[str]:
    head, frame = f"Analysis `{call.name}`", cohort.outline
    if awaited := _awaited(frame, tables, *cohort.call.filters, cohort.call.weights):
        return [f"{head}: not checked, as its cohort waits for {listing(awaited)}."]
    needs, by = kind_of(call).needs(call, frame), [Column(call.by)] if call.by else []
    awaited = _awaited(frame, tables, *(need.term for need in needs), *by, *call.answer)
    ready = replace(call, by=None if _awaited(frame, tables, *by) else call.by, claims=() if awaited else call.claims)
    stream = Stream(ready, plan, cohort, context, partial(_needs_without, awaited), exact=not call.uses_error_rate)
    if isinstance(call, Measure) and not awaited:
        from prespec_runtime.measure.audit import require_labels

        require_labels(call, stream)
    warnings = [said for (column, _), said in stream.tally.absent.items() if _all_frozen(frame, Column(column))]
    if awaited:
        return [f"{head}: waits for {listing(awaited)}.", *warnings]
    for level in stream.tally.levels:
        if not stream.tally.shares[level].rows:
            warnings.append(f'`missing drop` leaves no row where `{call.by}` is "{level}", so that is not estimable.')
    if isinstance(call, Compare):
        warnings += _matrix_lines(call, stream, context)
    dropped = stream.tally.shares[None].dropped
    state = f"`missing drop` leaves out {counted(dropped, 'row')}" if dropped else "has every value that it needs"
    return [f"{head}: {state}.", *warnings]


def _needs_without(awaited: list[str], call: Analysis, frame: Frame) -> list[Need]:
    return [need for need in kind_of(call).needs(call, frame) if set(awaited).isdisjoint(_stored(frame, need.term))]


def _matrix_lines(call: Compare, stream: Stream, context: Context) -> list[str]:
    if not call.dependence or call.dependence.kind != "correlation":
        return []
    from prespec_runtime.compare.correlation import read_correlation

    selection = stream.whole.selection
    rows, needs = selection.rows, kind_of(call).needs(call, selection.frame)
    observed = next((need.where for need in needs if need.role == "noise"), None)
    keys = selection.frame.base.row_names(rows if observed is None else rows[observed[rows]])
    _, file = read_correlation(context.folder / str(call.dependence.argument), keys)
    return [f"Its correlations: {counted(file.rows, 'row')} from {file.file} ({file.reading})."]


def _stored(frame: Frame, *terms: Term) -> list[str]:
    return [name for name in frame.ancestors(*terms) if name not in frame.lets]


def _all_frozen(frame: Frame, *terms: Term) -> bool:
    return all(name in frame.homes and frame.homes[name][0].specs[name].frozen for name in _stored(frame, *terms))


def _awaited(frame: Frame, tables: Mapping[str, AnyTable], *terms: Term) -> list[str]:
    """The columns that are not frozen, and that some file lacks yet or that are blank throughout their table."""

    def is_empty(name: str) -> bool:
        table = tables[frame.homes[name][0].call.name]
        return not _all_frozen(frame, Column(name)) and (not table.filled(name) or name in _lacking_in_places(table))

    return [name for name in _stored(frame, *terms) if name in frame.absent or (name in frame.homes and is_empty(name))]
