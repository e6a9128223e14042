"""Check a study's files as far as they exist, without working out or showing an outcome."""

import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import cast

from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, counted, listing
from prespec_compiler.plan import Analysis, ColumnSpec, Compare, Measure, Plan, ReadTable
from prespec_compiler.terms import Column, Term
from prespec_runtime.executor import Kind, subgroups_of
from prespec_runtime.job import Context
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, Selection, select
from prespec_runtime.tables.shelf import early_frames, read_tables, used_tables
from prespec_runtime.tables.table import Table

_CELL = re.compile(r"`.*` (?=(?:is|has|could|differs) )", re.DOTALL)
_COLUMN = re.compile(r", column `(.*)`$", re.DOTALL)
_VALUES = re.compile(r", where (`.*?)(?=\.(?: The same goes for [\d,]+ more rows?\.)?$)", re.DOTALL)


def inspect_data(plan: Plan, context: Context) -> list[str]:
    """A line for each file, cohort and analysis. Raises the faults that a run would meet in choosing its rows."""
    try:
        return _inspect(plan, context)
    except PrespecError as error:
        columns = [spec for call in plan.tables for spec in call.columns]
        faults = dict.fromkeys(conceal(fault, columns) for fault in error.diagnostics)
    # Raised out here, so that the first error, which shows the values, is not attached to it.
    raise PrespecError(*faults)


def conceal(fault: Diagnostic, columns: Sequence[ColumnSpec]) -> Diagnostic:
    """The fault without the values of any column that is not frozen."""
    if fault.code == Code.CELL:
        column = _COLUMN.search(fault.place)
        if not fault.message.startswith("`") or (column and _is_frozen(column[1], columns)):
            return fault
        value = _CELL.match(fault.message)
        message = f"this cell {fault.message[value.end() :] if value else 'cannot be read'}"
        remedy = "Correct the cell, or declare its level." if fault.remedy.startswith("Did you") else fault.remedy
        return replace(fault, message=message, remedy=remedy)
    if fault.code == Code.ROW:
        return replace(fault, reason="")
    if fault.code == Code.HEADER and fault.reason:
        # What is nearest to a header may be a row of values.
        return replace(fault, reason="`prespec init --from FILE` lists a file's columns.")
    values = _VALUES.search(fault.reason)
    if values and not all(_is_frozen(name, columns) for name in re.findall(r"`([^`]*)` is ", values[1])):
        return replace(fault, reason=_VALUES.sub("", fault.reason))
    return fault


def _is_frozen(name: str, columns: Sequence[ColumnSpec]) -> bool:
    words = name.casefold().split()
    declared = [spec for spec in columns if spec.matches(name) or spec.name.casefold().split() == words]
    return {spec.frozen for spec in declared} == {True}


def _inspect(plan: Plan, context: Context) -> list[str]:
    tables = read_tables(plan, context.folder, context.files, early=True)
    frames = early_frames(plan, tables)
    lines = [_table_line(call, tables.get(call.name)) for call in used_tables(plan)]
    faults: list[Diagnostic] = []
    for cohort in plan.cohorts:
        if (frame := frames.get(cohort.name)) is None:
            lines.append(f"Cohort `{cohort.name}`: waits for the table `{cohort.table}`.")
            continue
        lines += _cohort_lines(frame, tables)
        for call in (call for call in plan.analyses if call.cohort == cohort.name):
            try:
                lines += _analysis_lines(call, frame, context)
            except PrespecError as error:
                faults += error.diagnostics
    if faults:
        raise PrespecError(*faults)
    return lines


def _table_line(call: ReadTable, table: Table | None) -> str:
    if table is None:
        return f"Table `{call.name}`: its file is absent or has no rows yet."
    file = table.describe()
    line = f"Table `{call.name}`: {counted(file.rows, 'row')} from {file.file} ({file.reading})."
    absent = [spec.name for spec in call.columns if spec.name not in table.values and not table.groups.get(spec.name)]
    return line + (f" It has no column {listing(absent, last='or')} yet." if absent else "")


def _cohort_lines(frame: Frame, tables: Mapping[str, Table]) -> list[str]:
    call = frame.call
    line = f"Cohort `{call.name}`: {counted(frame.height, 'row')}"
    if not all(_has_frozen(frame, name) for name in _stored(frame, *call.filters)):
        line += ", before filters on columns that are not frozen"
    elif call.filters:
        line += f", of which the filters keep {int(frame.passes_filters.sum()):,}"
    lines = [f"{line}."]
    for spare in frame.unmatched:
        names = listing(tables[spare.table].call.key)
        lines.append(f"Its join on {names} leaves out {counted(spare.count, 'row')} of `{spare.table}`.")
    return lines


def _analysis_lines(call: Analysis, frame: Frame, context: Context) -> list[str]:
    head = f"Analysis `{call.name}`"
    if awaited := _awaited(frame, *frame.call.filters, frame.call.weights):
        return [f"{head}: not checked, as its cohort waits for {listing(awaited)}."]
    kind = cast(Kind, import_module(f"prespec_runtime.{call.__struct_config__.tag}.analysis"))
    needs = [*kind.needs(call, frame), *([Need("by", Column(call.by))] if call.by else [])]
    terms = [need.term for need in needs]
    ready = [need for need in needs if not _awaited(frame, need.term)]
    selection = select(frame, ready, exact=not call.uses_error_rate)
    frozen = [
        term
        for term in (*frame.call.filters, frame.call.weights, *terms)
        if all(_has_frozen(frame, name) for name in _stored(frame, term))
    ]
    warnings = frame.absent_levels(*frozen)
    if awaited := _awaited(frame, *terms, *call.answer):
        return [f"{head}: waits for {listing(awaited)}.", *warnings]
    warnings += subgroups_of(call, selection)[1]
    if isinstance(call, Measure):
        from prespec_runtime.measure.audit import labels_of

        labels_of(call, selection)
    elif isinstance(call, Compare):
        warnings += _matrix_lines(call, selection, needs, context)
    dropped = len(selection.dropped)
    state = f"`missing drop` leaves out {counted(dropped, 'row')}" if dropped else "has every value that it needs"
    return [f"{head}: {state}.", *warnings]


def _matrix_lines(call: Compare, selection: Selection, needs: list[Need], context: Context) -> list[str]:
    if not call.dependence or call.dependence.kind != "correlation":
        return []
    from prespec_runtime.compare.correlation import read_correlation

    rows = selection.rows
    observed = next((need.where for need in needs if need.role == "noise"), None)
    keys = selection.frame.base.row_names(rows if observed is None else rows[observed[rows]])
    _, file = read_correlation(context.folder / str(call.dependence.argument), keys)
    return [f"Its correlations: {counted(file.rows, 'row')} from {file.file} ({file.reading})."]


def _stored(frame: Frame, *terms: Term) -> list[str]:
    return [name for name in frame.ancestors(*terms) if name not in frame.lets]


def _has_frozen(frame: Frame, name: str) -> bool:
    return name in frame.homes and frame.homes[name][0].sources[name].spec.frozen


def _awaited(frame: Frame, *terms: Term) -> list[str]:
    """The columns that are not frozen, and that no file has yet or that are blank throughout their file."""

    def is_empty(name: str) -> bool:
        values = frame.homes[name][0].values[name]
        return not _has_frozen(frame, name) and values.null_count() == len(values)

    return [name for name in _stored(frame, *terms) if name in frame.absent or (name in frame.homes and is_empty(name))]
