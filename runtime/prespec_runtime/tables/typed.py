"""Columns that have types of their own. Each value becomes the text that a clean CSV file would have for it."""

import hashlib
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.arrays import Indices
from prespec_runtime.tables.sheet import Origin, Sheet
from prespec_runtime.tables.textfile import DataFile

Load = Callable[[list[str]], Sequence[pl.Series]]
_TICKS_A_DAY = {"ms": 864e5, "us": 864e8, "ns": 864e11}
_FARTHEST_DAY = 10**7
_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException


@dataclass(frozen=True, eq=False)
class Held:
    """A table in memory, in place of a file."""

    name: str
    frame: pl.DataFrame

    @cached_property
    def sha256(self) -> str:
        """There are no bytes, so this is of the values of the columns that could be declared."""
        digest = hashlib.sha256()
        for column in (column for column in self.frame.get_columns() if _is_plain(column)):
            digest.update(_as_text(column, ".").to_frame().write_csv().encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class TypedSheet(Sheet):
    names: list[str]
    load: Load

    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        out = {}
        for position, column in zip(types, self.load([self.names[at] for at in types]) if types else (), strict=True):
            if not _is_plain(column):
                message = f"the column `{self.header[position]}` holds {column.dtype.base_type()} values"
                raise refusal(Code.CELL, message, "Give each cell one number, date or text.", place=self.file)
            if types[position] == pl.String:
                out[position] = _as_text(column, self.default_mark or ".")
            else:
                direct = column.dtype == pl.Float64 or column.dtype.is_integer()
                numbers = (column if direct else _as_text(column, ".")).cast(pl.Float64, strict=False)
                out[position] = numbers.fill_null(np.nan).rechunk()
        return out


def typed_sheet(source: Origin, names: list[str], rows: int | Indices, load: Load, reading: str, mark: str) -> Sheet:
    """`rows` is their number, or each one's line. A damaged Stata file can have a column without a name."""
    header = [unicodedata.normalize("NFC", (name or "").strip()) for name in names]
    lines, unit = (np.arange(1, rows + 1), "row") if isinstance(rows, int) else (rows, "line")
    return TypedSheet(source, header, lines, unit, reading, mark, names, load)


def held_sheet(held: Held, mark: str) -> Sheet:
    frame = held.frame
    return typed_sheet(held, frame.columns, frame.height, lambda names: [frame[n] for n in names], "A data frame", mark)


def parquet_layout(source: DataFile) -> tuple[list[str], int]:
    """Its columns, and the number of its rows."""
    with source.opened("Parquet", *_FAULTS):
        columns, rows = _scan(source).collect_schema().names(), _scan(source).select(pl.len()).collect().item()
        source.require_unpacked_size(rows)
    return columns, rows


def parquet_sheet(source: DataFile, mark: str, rows: tuple[int, int] | None = None) -> Sheet:
    columns, height = parquet_layout(source)
    start, stop = rows or (0, height)

    def load(names: list[str]) -> list[pl.Series]:
        with source.opened("Parquet", *_FAULTS):
            chosen = _scan(source).select(pl.nth([columns.index(name) for name in names]))
            return chosen.slice(start, stop - start).collect().get_columns()

    return replace(typed_sheet(source, columns, 0, load, "Parquet", mark), lines=np.arange(start + 1, stop + 1))


def _scan(source: DataFile) -> pl.LazyFrame:
    """By its absolute path, which polars cannot take for a pattern or a URL."""
    return pl.scan_parquet(source.path.absolute(), glob=False, hive_partitioning=False)


def _is_plain(column: pl.Series) -> bool:
    return not (column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration))


def _as_text(column: pl.Series, mark: str) -> pl.Series:
    """A float is the shortest decimal that gives it back, in its own precision: 0.1 is 0.1."""
    if column.dtype in (pl.Date, pl.Datetime):
        return _dates_as_text(column)
    text = column.cast(pl.String)
    if column.dtype.is_float():
        text = text.str.strip_suffix(".0").set(column.is_nan().fill_null(False), None)
    return text.str.replace(".", mark, literal=True) if mark != "." and column.dtype.is_numeric() else text


def _dates_as_text(column: pl.Series) -> pl.Series:
    """Databases store "never" as the largest integer, which polars cannot spell."""
    ticks = _TICKS_A_DAY[column.dtype.time_unit] if isinstance(column.dtype, pl.Datetime) else 1
    far = (column.to_physical().cast(pl.Float64).abs() > _FARTHEST_DAY * ticks).fill_null(False)
    if far.any():
        near = column.gather(pl.int_range(len(column), eager=True).set(far, None))
        return _dates_as_text(near).zip_with(~far, column.to_physical().cast(pl.String) + " (not in the calendar)")
    return (column if column.dtype == pl.Date else column.dt.replace_time_zone(None)).cast(pl.String)
