"""Columns that have types of their own. Each value becomes the text that a clean CSV file would have for it."""

import hashlib
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.arrays import Indices
from prespec_runtime.tables.cells import plain_numbers
from prespec_runtime.tables.digits import SURE_DIGITS
from prespec_runtime.tables.parquet_pages import Version, require_sound_pages
from prespec_runtime.tables.sheet import NUMERIC, Origin, Sheet
from prespec_runtime.tables.single import widened
from prespec_runtime.tables.textfile import DataFile

Load = Callable[[list[str]], Sequence[pl.Series]]
_TICKS_A_DAY = {"ms": 864e5, "us": 864e8, "ns": 864e11}
_FARTHEST_DAY = 10**7
_FOUR_DIGIT_YEARS = -354_285, 2_932_896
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
            if column.dtype in (pl.Float64, pl.Boolean):
                digest.update(f"{column.name!r} {len(column)}\n".encode())
                digest.update(np.ascontiguousarray(column.cast(pl.Float64).to_numpy(), "<f8").data)
            else:
                digest.update(_as_text(column, ".").to_frame().write_csv().encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class TypedSheet(Sheet):
    names: list[str]
    load: Load
    _short: set[int] = field(default_factory=set, repr=False, compare=False)
    """The columns that were read, and found to hold floats or small integers."""

    def with_long_cells(self, positions: Collection[int]) -> set[int]:
        return set(positions) - self._short

    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        return self.read_declared({at: "category" if dtype == pl.String else "number" for at, dtype in types.items()})

    def read_declared(self, kinds: Mapping[int, str]) -> dict[int, pl.Series]:
        out, columns = {}, list(self.load([self.names[at] for at in kinds])) if kinds else []
        for position, kind in kinds.items():
            if not _is_plain(column := columns.pop(0)):
                message = f"the column `{self.header[position]}` holds {column.dtype.base_type()} values"
                raise refusal(Code.CELL, message, "Give each cell one number, date or text.", place=self.file)
            if _fits_doubles(column):
                self._short.add(position)
            floats = _as_floats(column, kind)
            out[position] = _as_text(column, self.default_mark or ".") if floats is None else floats.rechunk()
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
        file = Version(source.path.absolute(), source.stamp)
        with source.opened("Parquet", *_FAULTS):
            for name in names:
                require_sound_pages(file, name, start, stop)
            chosen = _scan(source).select(pl.nth([columns.index(name) for name in names]))
            return chosen.slice(start, stop - start).collect().get_columns()

    return replace(typed_sheet(source, columns, 0, load, "Parquet", mark), lines=np.arange(start + 1, stop + 1))


def _scan(source: DataFile) -> pl.LazyFrame:
    """By its absolute path, which polars cannot take for a pattern or a URL."""
    return pl.scan_parquet(source.path.absolute(), glob=False, hive_partitioning=False)


def _is_plain(column: pl.Series) -> bool:
    return not (column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration))


def _fits_doubles(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        return (column.cast(pl.Float64).abs() < 10.0**SURE_DIGITS).all()
    return column.dtype.is_float()


def _as_floats(column: pl.Series, kind: str) -> pl.Series | None:
    """What the column's text would give as this declared type, or None if it takes the text to tell."""
    if kind == "date":
        return _days(column)
    if kind not in NUMERIC:
        return None
    if column.dtype == pl.Float64:
        # numpy's least is NaN if any is, and is found much sooner.
        column = column.rechunk()
        return column.fill_nan(None) if np.isnan(column.drop_nulls().to_numpy().min(initial=0)) else column
    if column.dtype.is_integer() or (kind == "flag" and column.dtype == pl.Boolean):
        return column.cast(pl.Float64)
    if column.dtype == pl.Float32:
        return widened(column)
    return plain_numbers(_as_text(column, "."))


def _days(column: pl.Series) -> pl.Series | None:
    if column.dtype == pl.Date:
        days = column.to_physical()
    elif isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone in (None, "UTC"):
        ticks, a_day = column.to_physical(), int(_TICKS_A_DAY[column.dtype.time_unit])
        if ((days := ticks // a_day) * a_day != ticks).any():
            return None
    else:
        return None
    return days.cast(pl.Float64) if days.is_between(*_FOUR_DIGIT_YEARS).all() else None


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
