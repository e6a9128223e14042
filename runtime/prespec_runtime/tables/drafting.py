"""Draft a file's `data` block, by trying each type on each column. The draft shows no cell."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, printable, refusal
from prespec_compiler.plan import NO_CONVENTIONS, ColumnSpec, ColumnType
from prespec_compiler.terms import show_name, show_text
from prespec_runtime.tables import cells
from prespec_runtime.tables.cells import Cells, Notation
from prespec_runtime.tables.formats import read_sheet
from prespec_runtime.tables.odd_rows import OddRowError
from prespec_runtime.tables.sheet import Sheet, folded

_ORDERS = ("day first", "month first")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|code|zip|fips))$|[a-z]I[Dd]$")
_ID_DIGITS = r"^(0[0-9]+|[0-9]{16,})$"
_NAMES_WIDTH = 80


class _Guess(NamedTuple):
    """Without a type, the column cannot be declared as it is."""

    type: ColumnType | None
    doubt: str = ""


class _Style(NamedTuple):
    """The decimal mark and the order of dates, where they are known."""

    mark: str | None = None
    dates: str | None = None
    mark_is_declared: bool = False


_IDS = _Guess("category", "Digits that look like ids, kept as text.")


def draft(path: Path, sheet_name: str | None = None, encoding: str = "utf-8") -> str:
    sheet, about_rows = _read_data_rows(path, sheet_name, encoding)
    if not len(sheet.lines):
        raise refusal(Code.NO_ROWS, f"`{path.name}` has a header but no rows", "Add the rows.", place=path.name)
    _require_names(sheet.header, path.name)
    names, notes = _declarable(sheet.header)
    columns = []
    for position, text in sorted(_texts(sheet, list(names)).items()):
        if isinstance(text, Diagnostic):
            notes.append(f"# {show_name(names[position])} is left out. {text.remedy}")
        else:
            columns.append(Cells(ColumnSpec(names[position], "category", False), text, lambda _: ""))
    style = _style(columns, sheet.default_mark)
    guesses = {column.spec.name: _guess(column, style) for column in columns}
    if not any(guess.type for guess in guesses.values()):
        remedy = "Give each column its own name in the first row, and save the file in UTF-8 or use `--encoding`."
        raise refusal(Code.HEADER, f"no column of `{path.name}` can be declared", remedy, place=path.name)
    key = next((one.spec.name for one in columns if _is_key(one, guesses[one.spec.name], one is columns[0])), None)
    guesses.pop(key or "", None)
    has_numbers = any(guess.type in ("number", "percent") for guess in guesses.values())
    settings = {
        "sheet": sheet_name,
        "encoding": None if encoding == "utf-8" else encoding,
        "decimal": style.mark if has_numbers and style.mark != sheet.default_mark else None,
        "dates": style.dates,
    }
    lines = [
        *(f"{word} {show_text(value)}" for word, value in settings.items() if value),
        *about_rows,
        f"key {show_name(key)}" if key else "# No column is plainly a key. Name those that tell rows apart: key A, B",
        "# The types are guesses. Put `frozen` before the columns that exist before the outcomes do.",
        *_declarations(guesses),
        *notes,
    ]
    table = re.sub(r"\W+", "_", path.name.partition(".")[0]).strip("_").lower()
    table = table if table and show_name(table) == table else "table"
    head = f"data {table} from {show_text(path.as_posix())} {{"
    return printable("\n  ".join([head, *lines]) + "\n}")


def _read_data_rows(path: Path, sheet_name: str | None, encoding: str) -> tuple[Sheet, list[str]]:
    """The sheet without the rows that do not look like data, and the draft's lines about those rows."""
    conventions = NO_CONVENTIONS
    lines: list[str] = []
    while True:
        try:
            return read_sheet(path, [], encoding=encoding, sheet=sheet_name, conventions=conventions), lines
        except OddRowError as error:
            fault = error.diagnostics[0]

            if error.skip and not conventions.skip:
                conventions = msgspec.structs.replace(conventions, skip=error.skip)
                lines += [f"# The rows from {fault.place} look like headings. Check them.", f"skip {error.skip}"]
            elif error.ends_at_gap:
                conventions = msgspec.structs.replace(conventions, ends_at_gap=True)
                lines += [f"# The rows from {fault.place} do not look like data. Check them.", "ends at gap"]
            else:
                conventions = msgspec.structs.replace(conventions, keep_all_rows=True)
                lines.append(f"# The row at {fault.place} does not look like data. {fault.remedy}")


def _require_names(header: list[str], file: str) -> None:
    """Whole numbers, such as years, may be names."""
    if any(re.fullmatch(r"[+−-]?[0-9]*[.,][0-9]+([eE][+-]?[0-9]+)?%?", cell) for cell in header):
        message = f"the first row of `{file}` has decimals, and does not look like a header"
        raise refusal(Code.HEADER, message, "Add a row of column names above the values.", place=file)


def _declarable(header: list[str]) -> tuple[dict[int, str], list[str]]:
    """The name for each position that a spec can refer to, and a comment on each of the others."""
    spelt = [" ".join(cell.split()) for cell in header]
    names, notes = {}, []
    for position, name in enumerate(spelt):
        if not name:
            problem = "it has no name"
        elif "\ufffd" in name:
            problem = "its name is not UTF-8; give the file's `--encoding`"
        elif "`" in name or not name.isprintable():
            problem = "its name has a backtick or an invisible character"
        elif spelt.count(name) > 1 or (name != header[position] and list(map(folded, header)).count(folded(name)) > 1):
            problem = "another column has the same name"
        else:
            names[position] = name
            continue
        notes.append(f"# Column {position + 1} is left out: {problem}.")
    return names, notes


def _texts(sheet: Sheet, positions: list[int]) -> Mapping[int, pl.Series | Diagnostic]:
    """Each column's text, or why it has none."""
    try:
        return sheet.read(dict.fromkeys(positions, pl.String))
    except PrespecError as error:
        if error.diagnostics[0].code != Code.CELL:
            raise
        if len(positions) == 1:
            return {positions[0]: error.diagnostics[0]}
    half = len(positions) // 2
    return {**_texts(sheet, positions[:half]), **_texts(sheet, positions[half:])}


def _typed(column: Cells, kind: ColumnType) -> Cells:
    return replace(column, spec=ColumnSpec(column.spec.name, kind, False))


def _values(column: Cells, kind: ColumnType, style: _Style, *, is_key: bool = False) -> pl.Series | None:
    try:
        notation = Notation(style.mark, style.mark_is_declared)
        return cells.convert(_typed(column, kind), notation, is_key=is_key, dates=style.dates)
    except PrespecError:
        return None


def _reads(column: Cells, kind: ColumnType, style: _Style) -> bool:
    first = replace(column, text=column.text.head(100))
    return _values(first, kind, style) is not None and _values(column, kind, style) is not None


def _has_numbers(column: Cells) -> bool:
    return any(_reads(column, "percent", _Style(mark, mark_is_declared=True)) for mark in ".,")


def _style(columns: list[Cells], default_mark: str | None) -> _Style:
    """What the columns that can be read in only one way show."""
    marks, orders = set(), set()
    for column in columns:
        if _has_numbers(column):
            marks.add(cells.infer_notation([_typed(column, "percent")], False, None).mark)
        elif len(fitting := [order for order in _ORDERS if _reads(column, "date", _Style(dates=order))]) == 1:
            orders.add(fitting[0])
    mark = "." if "." in marks else "," if "," in marks else default_mark
    return _Style(mark, orders.pop() if len(orders) == 1 else None)


def _guess(column: Cells, style: _Style) -> _Guess:
    text = column.text.str.strip_chars()
    numbers = _values(column, "number", style)
    if numbers is not None and numbers.null_count() == len(numbers):
        return _Guess("number", "Blank throughout, so it could have any type.")
    whole = numbers is not None and text.filter(numbers.is_not_null()).str.contains("^[0-9]+$").all()
    if whole and (text.str.contains(_ID_DIGITS).any() or _ID_NAME.search(column.spec.name)):
        return _IDS
    kinds: tuple[ColumnType, ...] = ("flag", "number", "percent", "date")
    if kind := next((kind for kind in kinds if _reads(column, kind, style)), None):
        return _Guess(kind)
    try:
        cells.convert(column, Notation(None, declared=False), is_key=False)
    except PrespecError as error:
        return _Guess(None, f"Left out, as some cells would be refused. {error.diagnostics[0].remedy}")
    return _Guess("category", _doubt(column))


def _doubt(column: Cells) -> str:
    """Why a column that is left as text may be something else."""
    if _has_numbers(column):
        return 'Numbers whose decimal mark is in doubt. Settle it with `decimal "."` or `decimal ","`, and change the type.'
    if any(_reads(column, "date", _Style(dates=order)) for order in _ORDERS):
        return 'Dates whose order is in doubt. Add `dates "day first"` or `dates "month first"`, and change the type.'
    plain = column.text.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if 2 * plain.is_not_null().sum() > len(plain):
        return "Mostly numbers. Declare it `number`, and `prespec check --data` names a cell that is not one."
    return ""


def _is_key(column: Cells, guess: _Guess, is_first: bool) -> bool:
    """Text that is never blank or repeated, in the first column or under a name such as `id`."""
    if guess not in (_IDS, _Guess("category")) or not (is_first or _ID_NAME.search(column.spec.name)):
        return False
    values = _values(column, "category", _Style(), is_key=True)
    return values is not None and not values.null_count() and values.n_unique() == len(values)


def _declarations(guesses: dict[str, _Guess]) -> Iterable[str]:
    """Neighbours that are alike share a line."""
    for guess, names in groupby(guesses, guesses.__getitem__):
        lines: list[str] = []
        for name in map(show_name, names):
            if lines and len(lines[-1]) + len(name) < _NAMES_WIDTH:
                lines[-1] += f", {name}"
            else:
                lines.append(name)
        if guess.doubt:
            yield f"# {guess.doubt}"
        yield from (f"{line}: {guess.type}" if guess.type else f"# {line}" for line in lines)
