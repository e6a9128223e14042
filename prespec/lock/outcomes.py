"""Whether a study's files hold its outcomes, which decides whether it is blind."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError
from prespec_compiler.plan import AnyAnalysis, ColumnSpec, Plan, ReadTable
from prespec_compiler.terms import columns_of
from prespec_runtime.context import Context
from prespec_runtime.tables.sheet import folded
from prespec_runtime.tables.shelf import AnyTable, read_early


def answer_tables(plan: Plan) -> dict[ReadTable, list[ColumnSpec]]:
    """The tables that the outcomes are read from, each with the unfrozen columns behind any analysis's answer."""
    found: dict[ReadTable, list[ColumnSpec]] = {}
    for table, spec in dict.fromkeys(pair for call in plan.analyses for pair in _unfrozen_answers(plan, call)):
        found.setdefault(table, []).append(spec)
    return found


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


def filled_answers(table: AnyTable, answers: list[ColumnSpec]) -> list[str]:
    """Those of these columns, or of these groups' columns, that have a value."""
    columns = (column for spec in answers for column in table.groups.get(spec.name, [spec.name]))
    return [column for column in columns if column in table.specs and table.filled(column)]


def outcomes_present(plan: Plan, tables: Mapping[str, AnyTable]) -> bool:
    """Whether any analysis's answer has a value. Its frozen columns count only if it has no other."""
    if not all(any(_unfrozen_answers(plan, call)) for call in plan.analyses):
        return True
    return any(
        filled_answers(tables[call.name], answers)
        for call, answers in answer_tables(plan).items()
        if call.name in tables
    )


def outcomes_left_behind(plan: Plan, context: Context, in_use: Sequence[object]) -> bool:
    """The same for a plan, or for files, that the study no longer uses. `in_use` are the sources that it does use.

    A file that has been set aside and cannot be read counts as holding outcomes: one bad row must not hide the others.
    """
    tables = {}
    for call in answer_tables(plan):
        # The other columns may no longer be as this plan declares them.
        columns = tuple(spec for spec in call.columns if not spec.frozen or spec.name in call.key)
        try:
            if table := read_early(replace(call, columns=columns), context):
                tables[call.name] = table
        except PrespecError as error:
            if any(_may_hide_outcomes(fault, call, context.source(call) in in_use) for fault in error.diagnostics):
                return True
    return outcomes_present(plan, tables)


def _may_hide_outcomes(fault: Diagnostic, call: ReadTable, is_in_use: bool) -> bool:
    has_bad_value = fault.shows is not None and not set(fault.shows.columns) <= set(call.key)
    return has_bad_value or (not is_in_use and fault.code != Code.HEADER)


def columns_behind(plan: Plan, call: AnyAnalysis, columns: Iterable[str]) -> set[str]:
    """These columns of an analysis's cohort, and all that they are made from."""
    cohort, names = next(cohort for cohort in plan.cohorts if cohort.name == call.cohort), set(columns)
    for let in reversed(cohort.lets):
        names.update(columns_of(let.value) if let.name in names else ())
    return names


def _unfrozen_answers(plan: Plan, call: AnyAnalysis) -> Iterator[tuple[ReadTable, ColumnSpec]]:
    cohort = next(cohort for cohort in plan.cohorts if cohort.name == call.cohort)
    names = columns_behind(plan, call, columns_of(*call.answer))
    for table in (table for table in plan.tables if table.name in (cohort.table, *cohort.joins)):
        for spec in table.columns:
            if not spec.frozen and (spec.name in names or any(map(spec.matches, names))):
                yield table, spec
