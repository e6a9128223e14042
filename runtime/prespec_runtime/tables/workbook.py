"""An Excel workbook. A worksheet is written out as delimited text, with every digit, and then read like any other."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, did_you_mean, listing, refusal
from prespec_compiler.plan import ColumnSpec, Conventions
from prespec_runtime.tables.cells import UNCALCULATED
from prespec_runtime.tables.delimited import delimited_sheet
from prespec_runtime.tables.formulas import awaits_calculation, uncalculated_cells
from prespec_runtime.tables.sheet import Sheet
from prespec_runtime.tables.textfile import DataFile
from prespec_runtime.tables.workbook_limits import require_few_settings, require_short_rows

_MOST_ROWS = 2**20
_MOST_GAPS = 20_000_000
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F)_", re.IGNORECASE)
"""How a workbook spells a control character, or the underscore of text that only looks like one."""
_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    LookupError,
    SyntaxError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
)


@dataclass(frozen=True)
class _Text:
    file: DataFile
    lines: list[bytes]

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def sha256(self) -> str:
        return self.file.sha256

    def blocks(self, skipped: int = 0) -> Iterator[bytes]:
        return filter(None, [b"".join(self.lines[skipped:])])


class _Merge(NamedTuple):
    """Merged cells that hold a value. The file has it in the first alone, and leaves the `emptied` columns a blank."""

    name: str
    row: int
    emptied: range


class _Grid(NamedTuple):
    rows: list[list[str]]
    merges: list[_Merge]


@dataclass(frozen=True)
class _Worksheet(Sheet):
    text: Sheet
    merges: list[_Merge]

    @property
    def identity(self) -> str:
        return f"{self.source.sha256} {self.reading}"

    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        for merge in self.merges:
            for position in (position for position in types if position in merge.emptied):
                raise refusal(
                    Code.CELL,
                    f"the cells {merge.name} are merged, and their value could belong to one or to each",
                    "Unmerge the cells, and give each its own value.",
                    place=f"{self.file}, row {merge.row}, column `{self.header[position]}`",
                )
        return self.text.read(types)


def workbook_sheet(
    source: DataFile, wanted: Sequence[ColumnSpec], title: str | None, mark: str, conventions: Conventions
) -> Sheet:
    """Without a title, the one worksheet that has the declared columns."""
    grids = _grids(source, title, mark)
    found, faults = {}, []
    for name, grid in grids.items():
        try:
            found[name] = _sheet(source, name, grid, wanted, mark, conventions)
        except PrespecError as error:
            faults.append(error)
    fitting = len(found) + sum(error.diagnostics[0].code == Code.ROW for error in faults)
    if fitting > 1:
        message = f"more than one sheet of `{source.name}` could be meant"
        remedy = f'Name one in the `data` block, as in `sheet "{next(iter(found or grids))}"`.'
        raise refusal(Code.HEADER, message, remedy, place=source.name, reason=f"It has {listing(list(grids))}.")
    if found:
        return next(iter(found.values()))
    if faults:
        raise min(faults, key=lambda error: (error.diagnostics[0].code != Code.ROW, len(error.diagnostics[0].message)))
    raise refusal(Code.NO_ROWS, f"`{source.name}` is empty", "Give it a header and its rows.", place=source.name)


def _sheet(
    source: DataFile, title: str, cells: _Grid, wanted: Sequence[ColumnSpec], mark: str, conventions: Conventions
) -> Sheet:
    grid = cells.rows
    width, out = max(2, *map(len, grid)), io.StringIO()
    source.require_unpacked_size(width * len(grid))
    csv.writer(out, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in grid)
    text = _Text(source, out.getvalue().encode(errors="replace").splitlines(keepends=True))
    last_lines = np.cumsum([1 + sum(cell.count("\n") for cell in row) for row in grid])
    sheet = delimited_sheet(
        text, wanted, "", ",", conventions=conventions, row_of=lambda lines: np.searchsorted(last_lines, lines) + 1
    )
    rows = sheet.lines
    merges = [merge for merge in cells.merges if len(rows) and rows[0] <= merge.row <= rows[-1]]
    return _Worksheet(source, sheet.header, rows, "row", f"Excel, the sheet “{title}”", mark, sheet, merges)


def _grids(source: DataFile, title: str | None, mark: str) -> dict[str, _Grid]:
    from openpyxl import load_workbook

    with source.opened("an Excel workbook", *_FAULTS) as raw, warnings.catch_warnings(action="ignore"):
        archive = zipfile.ZipFile(raw)
        source.require_unpacked_size(sum(member.file_size for member in archive.infolist()))
        require_few_settings(archive, source.name)
        book = load_workbook(raw, read_only=True, data_only=True, keep_links=False)
        titles = [sheet.title for sheet in book.worksheets]
        if title is not None and title not in titles:
            remedy = did_you_mean(title, titles, '"') or f"It has {listing(titles)}."
            raise refusal(Code.HEADER, f'`{source.name}` has no sheet "{title}"', remedy, place=source.name)

        has_placeholders = awaits_calculation(archive)
        grids = {
            name: _grid(book[name], mark, source.name, has_placeholders) for name in ([title] if title else titles)
        }
        return {name: grid for name, grid in grids.items() if any(grid.rows)}


def _grid(sheet: Any, mark: str, file: str, has_placeholders: bool) -> _Grid:
    # openpyxl lists no merged cells when it streams a sheet, and does not tell an absent value from an empty one.
    with sheet._get_source() as stream:
        xml = stream.read()
    require_short_rows(xml)

    rows = _texts(sheet, mark, file)
    for cells in uncalculated_cells(xml, has_placeholders):
        for texts in rows[cells.top - 1 : cells.bottom]:
            for position in range(cells.left - 1, min(cells.right, len(texts))):
                texts[position] = UNCALCULATED

    for texts in rows:
        while texts and not texts[-1]:
            texts.pop()
    return _Grid(rows, list(_merges(xml, rows)))


def _merges(xml: bytes, grid: list[list[str]]) -> Iterator[_Merge]:
    from openpyxl.utils import range_boundaries

    for name in map(bytes.decode, _MERGED.findall(xml)):
        left, top, right, bottom = range_boundaries(name)
        if top <= len(grid) and any(grid[top - 1][left - 1 : left]):
            yield _Merge(name, top, range(left - (bottom > top), right))


def _texts(values: Any, mark: str, file: str) -> list[list[str]]:
    from openpyxl.cell.read_only import EMPTY_CELL

    # The size that a file states for a sheet is often wrong.
    values.reset_dimensions()
    grid: list[list[str]] = []
    gaps = 0
    for row in values.iter_rows():
        if (gaps := gaps + sum(cell is EMPTY_CELL for cell in row)) > _MOST_GAPS:
            message = f"the sheet “{values.title}” has more than {_MOST_GAPS:,} empty cells between its used ones"
            raise refusal(Code.LIMIT, message, "Delete the stray cells on its right, or save it as CSV.", place=file)
        if len(grid) == _MOST_ROWS:
            raise ValueError("a sheet has more rows than Excel allows")
        grid.append(["" if cell is EMPTY_CELL else _text(cell, mark) for cell in row])
    return grid


def _text(cell: Any, mark: str) -> str:
    value = cell.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else re.sub("\r\n?", "\n", _unescaped(str(value)))
    shape = re.sub(r'"[^"]*"|[\\_*].', "", cell.number_format or "")
    if "%" in shape:
        return f"{Decimal(repr(value)).scaleb(2):f}%".replace(".", mark)
    text = repr(value).removesuffix(".0")
    return text.zfill(len(shape)) if text.isdigit() and set(shape) == {"0"} else text.replace(".", mark)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
