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
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.tables.cells import UNCALCULATED
from prespec_runtime.tables.delimited import delimited_sheet
from prespec_runtime.tables.sheet import Sheet
from prespec_runtime.tables.textfile import DataFile

_MOST_ROWS = 2**20
_MOST_GAPS = 20_000_000
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")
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


def workbook_sheet(source: DataFile, wanted: Sequence[ColumnSpec], title: str | None, mark: str) -> Sheet:
    """Without a title, the one worksheet that has the declared columns."""
    grids = _grids(source, title, mark)
    found, faults = {}, []
    for name, grid in grids.items():
        try:
            found[name] = _sheet(source, name, grid, wanted, mark)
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


def _sheet(source: DataFile, title: str, cells: _Grid, wanted: Sequence[ColumnSpec], mark: str) -> Sheet:
    grid = cells.rows
    width, out = max(2, *map(len, grid)), io.StringIO()
    source.require_unpacked_size(width * len(grid))
    csv.writer(out, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in grid)
    text = _Text(source, out.getvalue().encode(errors="replace").splitlines(keepends=True))
    last_lines = np.cumsum([1 + sum(cell.count("\n") for cell in row) for row in grid])
    sheet = delimited_sheet(text, wanted, "", ",", row_of=lambda lines: np.searchsorted(last_lines, lines) + 1)
    rows = sheet.lines
    merges = [merge for merge in cells.merges if len(rows) and merge.row >= rows[0]]
    return _Worksheet(source, sheet.header, rows, "row", f"Excel, the sheet “{title}”", mark, sheet, merges)


def _grids(source: DataFile, title: str | None, mark: str) -> dict[str, _Grid]:
    from openpyxl import load_workbook

    with source.opened("an Excel workbook", *_FAULTS) as raw, warnings.catch_warnings(action="ignore"):
        source.require_unpacked_size(sum(member.file_size for member in zipfile.ZipFile(raw).infolist()))
        values, formulas = (
            load_workbook(raw, read_only=True, data_only=only, keep_links=False) for only in (True, False)
        )
        titles = [sheet.title for sheet in values.worksheets]
        if title is not None and title not in titles:
            remedy = did_you_mean(title, titles, '"') or f"It has {listing(titles)}."
            raise refusal(Code.HEADER, f'`{source.name}` has no sheet "{title}"', remedy, place=source.name)
        grids = {
            name: _grid(values[name], formulas[name], mark, source.name) for name in ([title] if title else titles)
        }
        return {name: _Grid(grid, list(_merges(values[name], grid))) for name, grid in grids.items() if any(grid)}


def _merges(sheet: Any, grid: list[list[str]]) -> Iterator[_Merge]:
    from openpyxl.utils import range_boundaries

    # openpyxl lists no merged cells when it streams a sheet.
    with sheet._get_source() as xml:
        names = [name.decode() for name in _MERGED.findall(xml.read())]
    for name in names:
        left, top, right, bottom = range_boundaries(name)
        if top <= len(grid) and any(grid[top - 1][left - 1 : left]):
            yield _Merge(name, top, range(left - (bottom > top), right))


def _grid(values: Any, formulas: Any, mark: str, file: str) -> list[list[str]]:
    from openpyxl.cell.read_only import EMPTY_CELL

    # The size that a file states for a sheet is often wrong.
    values.reset_dimensions()
    grid: list[list[str]] = []
    unsure, gaps = set(), 0
    for row in values.iter_rows():
        if (gaps := gaps + sum(cell is EMPTY_CELL for cell in row)) > _MOST_GAPS:
            message = f"the sheet “{values.title}” has more than {_MOST_GAPS:,} empty cells between its used ones"
            raise refusal(Code.LIMIT, message, "Delete the stray cells on its right, or save it as CSV.", place=file)
        if len(grid) == _MOST_ROWS:
            raise ValueError("a sheet has more rows than Excel allows")
        grid.append(["" if cell is EMPTY_CELL else _text(cell, mark) for cell in row])
        unsure |= {(c.row, c.column) for c in row if c is not EMPTY_CELL and c.value is None and c.data_type == "n"}
    if unsure:
        formulas.reset_dimensions()
        for cell in (cell for row in formulas.iter_rows() for cell in row if cell.data_type == "f"):
            if (cell.row, cell.column) in unsure:
                grid[cell.row - 1][cell.column - 1] = UNCALCULATED
    for texts in grid:
        while texts and not texts[-1]:
            texts.pop()
    return grid


def _text(cell: Any, mark: str) -> str:
    value = cell.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else re.sub("\r\n?", "\n", str(value))
    shape = re.sub(r'"[^"]*"|[\\_*].', "", cell.number_format or "")
    if "%" in shape:
        return f"{Decimal(repr(value)).scaleb(2):f}%".replace(".", mark)
    text = repr(value).removesuffix(".0")
    return text.zfill(len(shape)) if text.isdigit() and set(shape) == {"0"} else text.replace(".", mark)
