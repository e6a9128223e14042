"""A table that has been read: its values, their digests, and the place of each cell in its file."""

import datetime
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from gmpy2 import mpq

from prespec_compiler.diagnostics import counted
from prespec_compiler.plan import ColumnSpec, ReadTable
from prespec_compiler.terms import show_text
from prespec_runtime import exact
from prespec_runtime.arrays import Array, Indices
from prespec_runtime.checker.integers import Ints
from prespec_runtime.results.study import InputFile
from prespec_runtime.tables import cells
from prespec_runtime.tables.digits import NO_LONG_CELLS, SURE_DIGITS, LongCells, long_cells
from prespec_runtime.tables.ids import ReadWithPoints
from prespec_runtime.tables.partitions import below_the_folder
from prespec_runtime.tables.sheet import Sheet
from prespec_runtime.tables.texts import joined

EPOCH = datetime.date(1970, 1, 1)
_TEXTS_AT_ONCE = 2**23


class Source(NamedTuple):
    """Where a column's cells are in the sheet. Without `records`, they are all of them, in order; -1 is no cell."""

    spec: ColumnSpec
    position: int
    records: Indices | None = None


class Start(NamedTuple):
    """Where a piece begins: how many of its folder's files with rows, and how many of its file's rows, come before it."""

    files: int = 0
    rows: int = 0


@dataclass
class Table:
    call: ReadTable
    sheet: Sheet
    sources: dict[str, Source]
    groups: dict[str, list[str]]
    notation: cells.Notation
    values: dict[str, pl.Series] = field(default_factory=dict)
    is_piece: bool = False
    """If so, the rows are in the file's order."""
    start: Start = field(default_factory=Start)

    @property
    def specs(self) -> dict[str, ColumnSpec]:
        return {name: source.spec for name, source in self.sources.items()}

    @property
    def sha256(self) -> str:
        return self.sheet.source.sha256

    def filled(self, name: str) -> int:
        return self.values[name].count()

    def column_digest(self, name: str) -> str:
        return hashlib.sha256(canonical(self.values[name])).hexdigest()

    def digits_digest(self, name: str) -> str:
        """Of what the column's doubles leave out. Empty if they leave out nothing."""
        return self.long_cells[name].digest()

    @cached_property
    def long_cells(self) -> dict[str, LongCells]:
        """For each column, the cells that its doubles do not give back."""
        numbers = {name: one.position for name, one in self.sources.items() if one.spec.type in ("number", "percent")}
        positions = self.sheet.with_long_cells(set(numbers.values()))
        names = [name for name, position in numbers.items() if position in positions]

        found = dict.fromkeys(self.sources, NO_LONG_CELLS)
        for name, column in self._texts_in_batches(names):
            values = self.values[name]
            is_plain = self.notation.mark != "," and column.text.cast(pl.Float64, strict=False).equals(values)
            text = column.text if is_plain else cells.digits(column, self.notation)
            found[name] = long_cells(text, values)
        return found

    @property
    def height(self) -> int:
        return len(next(iter(self.values.values())))

    def records(self, name: str, rows: Indices) -> Indices:
        records = self.sources[name].records
        return rows if records is None else records[rows]

    def record(self, name: str, row: int) -> int:
        return int(self.records(name, np.array([row]))[0])

    def place(self, name: str, row: int) -> str:
        if (record := self.record(name, row)) < 0:
            return f"{self.sheet.file}, which has no `{name}` for `{self.row_names(np.array([row]))[0]}`"
        return self.sheet.place(record, self.sheet.header[self.sources[name].position])

    def row_names(self, rows: Indices) -> list[str]:
        """Each row's key or, without one, its line."""
        if not self.call.key:
            file = f"{below_the_folder(self.sheet.file)}, " * self.is_piece
            return [file + name for name in self.sheet.record_names(rows)]
        parts = [spelt(self.values[name].gather(rows), self.sources[name].spec.type) for name in self.call.key]
        return [", ".join(key) for key in zip(*parts, strict=True)]

    def text(self, names: list[str], at_hand: dict[int, pl.Series] | None = None) -> dict[str, cells.Cells]:
        read = at_hand or {}
        read |= self.sheet.read(dict.fromkeys({self.sources[name].position for name in names} - read.keys(), pl.String))
        return {name: self._cells(name, read[self.sources[name].position]) for name in names}

    def _texts_in_batches(self, names: list[str]) -> Iterator[tuple[str, cells.Cells]]:
        """Each column's text, of which only a few are in memory at once."""
        step = max(1, _TEXTS_AT_ONCE // max(1, self.height))
        for first in range(0, len(names), step):
            yield from self.text(names[first : first + step]).items()

    def _cells(self, name: str, text: pl.Series) -> cells.Cells:
        source = self.sources[name]
        keeps_points = isinstance(self.call, ReadWithPoints)
        column = cells.Cells(
            source.spec, gather(text, source.records), partial(self.place, name), keeps_points=keeps_points
        )
        return column if name in self.call.key else column.with_blanks(self.call.conventions.blanks)

    def blank_like_keys(self, name: str) -> list[str]:
        """The values of this key column that would be blanks in any other category, such as Namibia's NA."""
        values = self.values[name]
        if values.dtype != pl.String:
            return []
        return [word for word in cells.CATEGORY_BLANKS if (values == word).any()]

    def with_levels(self, name: str, words: list[str]) -> pl.Series:
        """A category's values, where these words are levels and not blanks."""
        text = self.text([name])[name].text.str.strip_chars()
        return text.zip_with(text.is_in(words).fill_null(False), self.values[name])

    def exactly(self, names: list[str]) -> dict[str, exact.Scaled | Array]:
        """Numeric columns exactly as they are written, with 0 for a blank: scaled if the cells are short, else rationals."""
        whole = [name for name in names if self.sources[name].spec.type in ("flag", "date")]
        found: dict[str, exact.Scaled | Array] = {
            name: exact.Scaled(Ints(self.values[name].fill_null(0).to_numpy().astype(np.int64)), 1) for name in whole
        }
        others = [name for name in names if name not in whole]
        return found | {name: self._decimals(name, text) for name, text in self._texts_in_batches(others)}

    def _decimals(self, name: str, column: cells.Cells) -> exact.Scaled | Array:
        floats = self.values[name].fill_null(0).to_numpy()
        text = cells.digits(column.distinct_if_few(), self.notation)
        short = not ((text.str.len_bytes() > SURE_DIGITS) | text.str.contains("[eE][+-]?[0-9]{3}")).any()
        if short and (scaled := exact.from_short_decimals(floats)):
            return scaled
        decimals = cells.exact_decimals(
            column, text if len(text) == self.height else cells.digits(column, self.notation)
        )
        return np.array([mpq(*value.as_integer_ratio()) for value in decimals], dtype=object)

    def digest(self, *, with_digits: bool = True) -> str:
        """Of the declared columns' values, in key order: the same however the file was saved."""
        digest = hashlib.sha256()
        for name, values in sorted(self.values.items()):
            digest.update(msgspec.json.encode([name, len(values)]))
            digest.update(canonical(values))
            if with_digits:
                digest.update(self.digits_digest(name).encode())
        return digest.hexdigest()

    @property
    def reading(self) -> str:
        call = self.call
        reading = f"{self.sheet.reading}, decimal {'comma' if self.notation.mark == ',' else 'point'}"
        if call.dates:
            reading += f", dates with the {call.dates}"
        if call.conventions.skip:
            reading += f", without {counted(call.conventions.skip, 'row')} under the header"
        if call.conventions.ends_at_gap:
            reading += ", up to the first empty row"
        if call.conventions.blanks:
            reading += f", with {' and '.join(map(show_text, call.conventions.blanks))} as blank"
        if call.conventions.keep_all_rows:
            reading += ", keeping all rows"
        return reading + (f", with {call.spread.value} spread by {call.spread.by}" if call.spread else "")

    def describe(self, *, with_digits: bool = True) -> InputFile:
        call, sheet, values = self.call, self.sheet, self.digest(with_digits=with_digits)
        return InputFile(call.name, sheet.file, self.sha256, values, len(sheet.lines), self.reading, call.statements)


def canonical(values: pl.Series) -> bytes | memoryview:
    """Text as a JSON list; anything else as little-endian doubles, with infinity for a blank."""
    if values.dtype == pl.String:
        return _json_list(values)
    numbers: Array = (values.fill_null(np.inf).to_numpy() + 0.0).astype("<f8", copy=False)
    return numbers.data


def _json_list(text: pl.Series) -> bytes:
    codes = np.frombuffer(joined(text), np.uint8)
    if not len(text) or codes.min(initial=255) < ord(" ") or (codes == ord('"')).any() or (codes == ord("\\")).any():
        return msgspec.json.encode(text.to_list())
    if text.null_count():
        return b"[%b]" % joined(('"' + text + '"').fill_null("null"), ",")
    return b'["%b"]' % joined(text, '","')


def gather(values: pl.Series, rows: Indices | None) -> pl.Series:
    """These rows, with null for -1."""
    if rows is None:
        return values
    index = pl.Series(rows)
    return values.gather(index.set(index < 0, None) if rows.min(initial=0) < 0 else index)


def spelt(values: pl.Series, kind: str) -> list[str]:
    """Values as a key or a subgroup's name shows them."""
    if kind == "date":
        return [str(EPOCH + datetime.timedelta(days)) for days in values]
    return values.to_list() if kind == "category" else [repr(value + 0.0).removesuffix(".0") for value in values]
