"""Traces of a study's outcomes in its folder, where its declared columns are still empty."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from prespec.lock.chain import Lock, Trace
from prespec.lock.outcomes import answer_tables
from prespec.output import RESULTS
from prespec_compiler.compiler import compile_spec
from prespec_compiler.plan import ColumnSpec, Plan
from prespec_runtime.results.cautions import CautionCode
from prespec_runtime.tables.partitioned import Partitioned
from prespec_runtime.tables.sheet import folded
from prespec_runtime.tables.shelf import AnyTable
from prespec_runtime.tables.table import Table

_SHEET_MARK = "audited"


class OutcomePlace(NamedTuple):
    """Where a plan reads an outcome from."""

    file: Path
    column: str


def outcome_places(plan: Plan, folder: Path) -> set[OutcomePlace]:
    return {
        OutcomePlace((folder / call.path).resolve(), folded(spec.name))
        for call, answers in answer_tables(plan).items()
        for spec in answers
    }


def earlier_reports(plan: Plan, lock_file: Path) -> Iterator[Trace]:
    """The reports beside the spec that are on this study's outcomes."""
    for path in sorted(lock_file.parent.glob(f"*/{RESULTS}")):
        try:
            results = path.read_bytes()
        except OSError:
            continue
        if is_report_on(results, lock_file.parent, plan, lock_file):
            yield Trace("earlier_report", path.parent.name)


def is_report_on(results: bytes, beside: Path, plan: Plan, lock_file: Path) -> bool:
    """Whether results that lie in a folder of `beside` are of this spec, or of another plan for one of its outcomes."""
    try:
        provenance = json.loads(results)["provenance"]
        spec, text = beside / provenance["spec_file"], str(provenance.get("spec_text"))
    except (ValueError, LookupError, TypeError, RecursionError):
        return False

    if (spec.parent.resolve(), spec.stem) == (lock_file.parent.resolve(), lock_file.stem):
        return True
    theirs = compile_spec(text).plan
    return theirs is not None and bool(outcome_places(theirs, beside) & outcome_places(plan, lock_file.parent))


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
    columns = tuple(header[at] for at in others if _could_be_outcome(cells[at]))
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


def _could_be_outcome(cells: pl.Series) -> bool:
    """Whether most of the values are numbers, or there are just two, as of a flag."""
    values = cells.drop_nulls().str.strip_chars()
    values = values.filter(values != "")
    numbers = values.str.contains(r"^[-+−(]?\p{Sc}?[\d.,' ]*\d[.,]?([eE][-+]?\d+)?\s?[%)\p{Sc}]?$")
    return 2 * numbers.sum() > len(values) or values.n_unique() == 2
