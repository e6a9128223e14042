"""All the tables of a plan, either whole or as far as they exist before the outcomes do."""

import codecs
from collections.abc import Mapping
from pathlib import Path

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, refusal
from prespec_compiler.plan import Plan, ReadTable
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.table import Table, read_table
from prespec_runtime.tables.typed import Held


def used_tables(plan: Plan) -> list[ReadTable]:
    used = {name for cohort in plan.cohorts for name in (cohort.table, *cohort.joins)}
    return [call for call in plan.tables if call.name in used]


def read_tables(plan: Plan, folder: Path, files: Mapping[str, Path | Held], *, early: bool = False) -> dict[str, Table]:
    tables = {}
    faults: list[Diagnostic] = []
    for call in used_tables(plan):
        path = files.get(call.name, folder / call.path)
        try:
            if table := read_early(call, path) if early else read_table(call, path):
                tables[call.name] = table
        except PrespecError as error:
            faults += error.diagnostics
    if faults:
        raise PrespecError(*faults)
    _require_one_status(list(tables.values()))
    return tables


def read_early(call: ReadTable, path: Path | Held) -> Table | None:
    """A file with nothing frozen may be absent or have no rows, and a column that is not frozen may be absent."""
    if not call.has_frozen and _is_empty(path):
        return None
    try:
        return read_table(call, path, early=True)
    except PrespecError as error:
        if call.has_frozen or error.diagnostics[0].code != Code.NO_ROWS:
            raise
        return None


def _is_empty(path: Path | Held) -> bool:
    if isinstance(path, Held):
        return path.frame.is_empty()
    try:
        small = path.stat().st_size < 1024 and path.is_file()
        return small and not path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def early_frames(plan: Plan, tables: Mapping[str, Table]) -> dict[str, Frame]:
    """The cohorts whose first table exists. What is absent is blank."""
    calls = {call.name: call for call in plan.tables}
    frames = {}
    for cohort in (cohort for cohort in plan.cohorts if cohort.table in tables):
        declared = [spec for name in (cohort.table, *cohort.joins) for spec in calls[name].columns]
        frames[cohort.name] = Frame(cohort, tables, declared)
    return frames


def _require_one_status(tables: list[Table]) -> None:
    """Two blocks may read one file, but an outcome in one cannot be frozen in the other."""
    seen: dict[tuple[str, int], tuple[str, bool]] = {}
    for table in (table for table in tables if not table.call.spread):
        for name, source in table.sources.items():
            if name not in table.call.key:
                place = table.sheet.identity, source.position
                other, frozen = seen.setdefault(place, (table.call.name, source.spec.frozen))
                if frozen != source.spec.frozen:
                    message = (
                        f"the column `{name}` is frozen in only one of the tables `{other}` and `{table.call.name}`"
                    )
                    raise refusal(Code.LEAK, message, "Declare it in one of them.", place=table.sheet.file)
