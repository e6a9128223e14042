"""Undeclared columns that could hold a study's outcomes, while its declared ones are still empty."""

import polars as pl

from prespec.lock.chain import Lock, Trace
from prespec_compiler.plan import ColumnSpec, Plan
from prespec_runtime.results.cautions import CautionCode
from prespec_runtime.tables.partitioned import Partitioned
from prespec_runtime.tables.sheet import folded
from prespec_runtime.tables.shelf import AnyTable
from prespec_runtime.tables.table import Table

_SHEET_MARK = "audited"


def undeclared_columns(plan: Plan, table: AnyTable, answers: list[ColumnSpec]) -> Trace | None:
    """The columns that could be an outcome under another name.

    In a file that is there only for the outcomes, and lacks their columns, they are taken to be the outcomes.
    """
    piece = _first_piece(table)
    known = {folded(spec.name) for call in plan.tables for spec in call.columns} | {_SHEET_MARK}
    known |= {folded(table.call.spread.by)} if table.call.spread else set()
    used = {source.position for source in piece.sources.values()}
    header = piece.sheet.header
    others = [at for at, name in enumerate(header) if at not in used and name and folded(name) not in known]
    if not others:
        return None

    cells = piece.sheet.read(dict.fromkeys(others, pl.String))
    has_levels = any(spec.type == "category" for spec in answers)
    columns = tuple(header[at] for at in others if _could_be_outcome(cells[at], has_levels=has_levels))
    if not columns:
        return None
    has_answer = any(table.groups.get(spec.name) or spec.name in table.specs for spec in answers)
    code: CautionCode = "undeclared_columns" if has_answer or table.call.has_frozen else "other_headers"
    return Trace(code, table.call.name, columns)


def renamed_columns(lock: Lock, table: AnyTable) -> Trace | None:
    """The undeclared columns that the lock recorded, and that have gone now that the outcomes are there."""
    header = {folded(name) for name in _first_piece(table).sheet.header}
    gone = {
        column
        for entry in lock.entries
        for trace in entry.traces
        if (trace.code, trace.place) == ("undeclared_columns", table.call.name)
        for column in trace.columns
        if folded(column) not in header
    }
    return Trace("other_headers", table.call.name, tuple(sorted(gone))) if gone else None


def _first_piece(table: AnyTable) -> Table:
    return table.first_piece if isinstance(table, Partitioned) else table


def _could_be_outcome(cells: pl.Series, *, has_levels: bool) -> bool:
    """Whether most of the values are numbers, or there are just two, as of a flag, or a few, as of a category."""
    values = cells.drop_nulls().str.strip_chars()
    values = values.filter(values != "")
    numbers = values.str.contains(r"^[-+−(]?\p{Sc}?[\d.,' ]*\d[.,]?([eE][-+]?\d+)?\s?[%)\p{Sc}]?$")
    most_levels = max(2, len(values) // 2) if has_levels else 2
    return 2 * numbers.sum() > len(values) or 2 <= values.n_unique() <= most_levels
