"""Carry out a `read_table` call: find the declared columns, spread, convert, and put the rows in key order."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, did_you_mean, listing, refusal
from prespec_compiler.plan import ColumnSpec, ReadTable
from prespec_runtime.arrays import Indices
from prespec_runtime.tables import cells, odd_values
from prespec_runtime.tables.formats import read_sheet
from prespec_runtime.tables.ordering import key_order, strictly_ascending
from prespec_runtime.tables.sheet import NUMERIC, Sheet
from prespec_runtime.tables.table import Source, Table
from prespec_runtime.tables.typed import Held, TypedSheet


def read_table(call: ReadTable, path: Path | Held, *, early: bool = False) -> Table:
    """If `early`, the columns that are not frozen need not be there yet."""
    wanted = wanted_columns(call, early)
    sheet = read_sheet(
        path,
        wanted,
        encoding=call.encoding,
        sheet=call.sheet,
        decimal=call.decimal,
        declared=call.columns,
        key=call.key,
        conventions=call.conventions,
    )
    return whole_table(call, sheet, early)


def wanted_columns(call: ReadTable, early: bool) -> list[ColumnSpec]:
    wanted = [spec for spec in call.columns if spec.frozen or not early] or list(call.columns)
    if call.spread:
        wanted = [spec for spec in wanted if spec.name in call.key]
        wanted += [ColumnSpec(name, "category", False) for name in (call.spread.value, call.spread.by)]
    return wanted


def whole_table(call: ReadTable, sheet: Sheet, early: bool) -> Table:
    if not len(sheet.lines):
        raise no_rows(sheet.file)
    sources, groups = _spread(call, sheet, early) if call.spread else _find(call, sheet, {}, early)
    table = convert(call, sheet, sources, groups)
    _screen(table)
    if call.key:
        _sort_by_key(table)
    return table


def piece_table(call: ReadTable, sheet: Sheet, early: bool, *, screened: bool = False) -> Table:
    """Whether its keys are unique is for the whole table to check. It need be `screened` for odd values only once."""
    table = convert(call, sheet, *_find(call, sheet, {}, early))
    if screened:
        _screen(table)
    table.is_piece = True
    _require_keys(table)
    return table


def _screen(table: Table) -> None:
    """Refuse values that look like codes, summaries or headings. The rows are still in the file's order."""
    if table.call.conventions.keep_all_rows:
        return

    columns = [
        odd_values.ReadColumn(source.spec, table.values[name], name in table.call.key, partial(table.place, name))
        for name, source in table.sources.items()
    ]
    odd_values.refuse_codes(columns)
    if table.call.spread:
        return

    if isinstance(table.sheet, TypedSheet):
        odd_values.refuse_stored_summaries(columns, table.sheet)
    odd_values.refuse_repeated_header(columns, table.sheet)
    odd_values.refuse_sums_and_means(columns, table.sheet)


def no_rows(file: str) -> PrespecError:
    return refusal(Code.NO_ROWS, f"`{file}` has no rows", "Add the rows.", place=file)


def convert(call: ReadTable, sheet: Sheet, sources: dict[str, Source], groups: dict[str, list[str]]) -> Table:
    """Read plain numbers straight as floats, and everything else through its text. Each bad column gives one error."""
    table = Table(call, sheet, sources, groups, cells.Notation(call.decimal, declared=True))
    shows_point, kinds = _kinds_to_try(call, sheet, sources)
    read = sheet.read_declared(kinds)
    gappy = {}
    for name, source in sources.items():
        if source.position in read and read[source.position].dtype != pl.String:
            values = read.pop(source.position)
            if source.spec.type == "date" or cells.needs_no_text(values, source.spec):
                table.values[name] = values
            elif cells.needs_no_text(values.drop_nans(), source.spec):
                gappy[name] = values
    texts = table.text([name for name in sources if name not in table.values], read)
    for name, values in gappy.items():
        if cells.all_blank(texts[name].text.filter(values.is_nan())):
            table.values[name] = values.fill_nan(None)
            del texts[name]
    if call.decimal is None:
        numbers = [column for column in texts.values() if column.spec.type in ("number", "percent")]
        fractions = bool(numbers) and any((values != values.floor()).any() for values in table.values.values())
        table.notation = cells.infer_notation(numbers, shows_point or fractions, sheet.default_mark)
        if table.notation.mark == ",":
            texts |= table.text(list(table.values))
    faults: list[Diagnostic] = []
    for name in sorted(texts, key=lambda name: name not in call.key):
        try:
            table.values[name] = cells.convert(
                texts.pop(name), table.notation, is_key=name in call.key, dates=call.dates
            )
        except PrespecError as error:
            faults += error.diagnostics
    if faults:
        raise PrespecError(*faults)
    return table


def _kinds_to_try(call: ReadTable, sheet: Sheet, sources: dict[str, Source]) -> tuple[bool, dict[int, str]]:
    """Whether the first rows show a decimal point, and the type to ask the sheet for. Any column can be read as a category."""
    mark = call.decimal or sheet.default_mark
    if call.spread or mark == "," or call.conventions.blanks:
        return False, {}
    specs = {source.position: source.spec for source in sources.values()}
    top = sheet.glimpse([at for at, spec in specs.items() if spec.type in (("flag",) if mark else NUMERIC)])
    numbers = [cells.Cells(specs[at], text, str) for at, text in top.items() if specs[at].type != "flag"]
    if mark is None and cells.infer_notation(numbers, False, None).mark != ".":
        return False, {}
    wordy = {position for position, text in top.items() if cells.has_words(text)}
    return mark is None, {position: "category" if position in wordy else spec.type for position, spec in specs.items()}


def _find(
    call: ReadTable, sheet: Sheet, levels: dict[str, Source], early: bool = False
) -> tuple[dict[str, Source], dict[str, list[str]]]:
    """Match the declarations to the header and, in a spread table, to the levels that become columns."""
    consumed = [sheet.position(call.spread.value), sheet.position(call.spread.by)] if call.spread else []
    names = [*levels, *(name for position, name in enumerate(sheet.header) if name and position not in consumed)]
    groups = {spec.name: sorted(set(filter(spec.matches, names))) for spec in call.columns if spec.pattern is not None}
    named = {spec.name.casefold(): spec.name for spec in call.columns if spec.pattern is None}
    sources: dict[str, Source] = {}
    owners: dict[object, ColumnSpec] = {}
    for declared in call.columns:
        if declared.name in groups:
            groups[declared.name] = [named.get(name.casefold(), name) for name in groups[declared.name]]
        for name in groups.get(declared.name, [declared.name]) or [str(declared.pattern)]:
            spec = replace(declared, name=name, pattern=None)
            position = sheet.position(name)
            if early and not declared.frozen and position is None and name not in levels:
                continue
            if (name in levels) == (position is not None) or name in groups:
                raise _not_found(name, sheet, names, twice=name in levels or name in groups)
            sources[name] = levels[name]._replace(spec=spec) if position is None else Source(spec, position)
            if (other := owners.setdefault(name if position is None else position, spec)) != spec:
                message = f"the column `{name}` is declared twice, differently: also as `{other.name}`"
                raise refusal(Code.HEADER, message, "Declare it once, or narrow the patterns.", place=sheet.file)
    return sources, groups


def _not_found(name: str, sheet: Sheet, names: list[str], twice: bool) -> PrespecError:
    if twice:
        message = f"`{name}` names a column of the file, and also a level or a group"
        return refusal(Code.HEADER, message, "Rename one of them.", place=sheet.file)
    remedy = did_you_mean(name, names) or f"The file has {listing(names, most=20)}."
    return refusal(Code.HEADER, f"`{sheet.file}` has no column or level `{name}`", remedy, place=sheet.file)


def _spread(call: ReadTable, sheet: Sheet, early: bool) -> tuple[dict[str, Source], dict[str, list[str]]]:
    assert call.spread
    by, value = call.spread.by, sheet.position(call.spread.value)
    specs = [*(spec for spec in call.columns if spec.name in call.key), ColumnSpec(by, "category", False)]
    long_call = replace(call, key=(*call.key, by), columns=tuple(specs), spread=None)
    long = convert(long_call, sheet, *_find(long_call, sheet, {}))
    _sort_by_key(long)
    records = long.records(by, np.arange(long.height))
    assert value is not None
    first = pl.DataFrame({name: long.values[name] for name in call.key}).to_struct().is_first_distinct().to_numpy()
    row = first.cumsum() - 1
    levels = dict.fromkeys(long.values[by].unique().sort(), Source(specs[-1], value, np.empty(0, np.intp)))
    sources, groups = _find(call, sheet, levels, early)
    for name, source in sources.items():
        if name in levels:
            chosen = (long.values[by] == name).to_numpy()
            taken = np.full(row[-1] + 1, -1)
            taken[row[chosen]] = records[chosen]
        else:
            taken = records[first]
            if name not in call.key:
                _require_constant(source, sheet, records, taken[row])
        sources[name] = source._replace(records=taken)
    return sources, groups


def _require_constant(source: Source, sheet: Sheet, records: Indices, firsts: Indices) -> None:
    text = sheet.read({source.position: pl.String})[source.position].str.strip_chars().fill_null("")
    column = cells.Cells(source.spec, text.gather(records), lambda row: sheet.place(records[row], source.spec.name))
    problem, remedy = "differs from another row with this key", "Add the column to the key, or stop declaring it."
    column.refuse_where(column.text != text.gather(firsts), problem, remedy)


def _require_keys(table: Table) -> None:
    for name in table.call.key:
        values = table.values[name]
        if values.null_count():
            place = table.place(name, int(values.is_null().arg_true()[0]))
            raise refusal(Code.KEY, f"the key `{name}` is blank", "Give every row its key.", place=place)
        if values.dtype == pl.Float64 and (huge := values.abs() >= 2.0**53).any():
            remedy = "Do not declare its type: a key is then read as text."
            place = table.place(name, int(huge.arg_true()[0]))
            raise refusal(Code.KEY, f"the key `{name}` has too many digits for a number", remedy, place=place)


def _sort_by_key(table: Table) -> None:
    """In key order, no result depends on the order of the file's rows."""
    _require_keys(table)
    key = table.call.key
    if strictly_ascending(parts := [table.values[name] for name in key]):
        return
    index = pl.Series(order := key_order(parts)).cast(pl.get_index_type())
    for name, source in table.sources.items():
        table.values[name] = table.values[name].gather(index)
        table.sources[name] = source._replace(records=order if source.records is None else source.records[order])
    repeated = np.logical_and.reduce([(table.values[name][1:] == table.values[name][:-1]).to_numpy() for name in key])
    if repeated.any():
        row = int(repeated.argmax())
        first, second = (table.sheet.lines[table.record(key[0], at)] for at in (row, row + 1))
        raise refusal(
            Code.KEY,
            f"duplicate key `{table.row_names(np.array([row]))[0]}`, on {table.sheet.unit}s {first} and {second}",
            "Remove one of the rows, or add the column that tells them apart to `key`.",
            place=f"{table.sheet.file}, {table.sheet.unit} {second}, column {listing(key)}",
        )
