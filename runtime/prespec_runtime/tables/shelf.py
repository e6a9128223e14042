"""All the tables of a plan, either whole or as far as they exist before the outcomes do."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, refusal
from prespec_compiler.plan import Plan, ReadTable
from prespec_runtime.context import Context
from prespec_runtime.tables.ids import ReadWithPoints
from prespec_runtime.tables.partitioned import Partitioned
from prespec_runtime.tables.partitions import is_partitioned, partitions
from prespec_runtime.tables.pointers import store_of
from prespec_runtime.tables.reading import read_table
from prespec_runtime.tables.sheet import folded
from prespec_runtime.tables.table import Table
from prespec_runtime.tables.typed import Held

AnyTable = Table | Partitioned


def used_tables(plan: Plan) -> list[ReadTable]:
    used = {name for cohort in plan.cohorts for name in (cohort.table, *cohort.joins)}
    return [call for call in plan.tables if call.name in used]


def read_tables(plan: Plan, context: Context, *, early: bool = False) -> dict[str, AnyTable]:
    tables = {}
    faults: list[Diagnostic] = []
    for call in used_tables(plan):
        try:
            if table := read_early(call, context) if early else open_table(call, context):
                tables[call.name] = table
        except PrespecError as error:
            faults += error.diagnostics
    if faults:
        raise PrespecError(*faults)
    _require_one_status(list(tables.values()), context)
    return tables


def open_table(call: ReadTable, context: Context, *, early: bool = False) -> AnyTable:
    """One file is read at once. Of a folder or a pattern, the pieces are read when they are needed."""
    if context.keeps_points:
        call = ReadWithPoints.of(call)
    if isinstance(source := context.source(call), Path) and is_partitioned(source):
        return Partitioned(call, source, context.workers, context.progress, early=early)
    return read_table(call, source, early=early)


def in_memory(table: AnyTable) -> Table:
    return table.gathered if isinstance(table, Partitioned) else table


def read_early(call: ReadTable, context: Context) -> AnyTable | None:
    """A file with nothing frozen may be absent or have no rows, and a column that is not frozen may be absent."""
    if not call.has_frozen and _is_empty(context.source(call)):
        return None
    try:
        table = open_table(call, context, early=True)
        return table if table.height else None
    except PrespecError as error:
        if call.has_frozen or error.diagnostics[0].code != Code.NO_ROWS:
            raise
        return None


def _is_empty(path: Path | Held) -> bool:
    if isinstance(path, Held):
        return path.frame.is_empty()
    if is_partitioned(path):
        return not partitions(path)
    if store_of(path):
        return False
    try:
        small = path.stat().st_size < 1024 and path.is_file()
        return small and not path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _require_one_status(tables: list[AnyTable], context: Context) -> None:
    """Two blocks may read one file, or copies of it, but an outcome in one cannot be frozen in the other."""
    seen: dict[tuple[object, object], tuple[str, bool]] = {}
    in_pieces = sum(isinstance(table, Partitioned) for table in tables)
    for table in (table for table in tables if not table.call.spread and len(tables) > 1):
        piece = table.first_piece if isinstance(table, Partitioned) else table
        for spec in (spec for name, spec in piece.specs.items() if name not in table.call.key):
            for mark in _marks(table, spec.name, context, in_pieces):
                other, frozen = seen.setdefault(mark, (table.call.name, spec.frozen))
                if frozen != spec.frozen and other != table.call.name:
                    blocks = f"`{other}` and `{table.call.name}`"
                    message = f"the column `{spec.name}` is frozen in only one of the tables {blocks}"
                    raise refusal(Code.LEAK, message, "Declare it in one of them.", place=piece.sheet.file)


def _marks(table: AnyTable, name: str, context: Context, in_pieces: int) -> Iterator[tuple[object, object]]:
    """What a column is known by: its file's content and, where some tables are in pieces, its files' paths and its values."""
    if isinstance(table, Partitioned):
        yield from ((file.real_path, folded(name)) for file in table.files)
        yield from [(table.column_digest(name), folded(name))] if in_pieces > 1 else []
        return
    yield table.sheet.identity, table.sources[name].position
    if in_pieces and isinstance(source := context.source(table.call), Path):
        yield source.resolve(), folded(name)
