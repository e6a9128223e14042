"""What one pass learns of a table in pieces: its size, its digests, and whether its pieces fit together."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, listing, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.arrays import Array
from prespec_runtime.tables import cells, pieces
from prespec_runtime.tables.digits import DigitsDigest, LongCells
from prespec_runtime.tables.repeats import Repeats, key_hashes
from prespec_runtime.tables.table import Table, canonical
from prespec_runtime.tables.texts import joined

MAX_LEVELS = 20_000_000


class Count(NamedTuple):
    """Of one piece."""

    file: str
    rows: int
    reading: str
    mark: str | None
    uses_mark: bool
    """Whether the mark was inferred, and some number has a fraction."""
    specs: dict[str, ColumnSpec]
    groups: dict[str, list[str]]
    filled: dict[str, int]
    digests: dict[str, bytes]
    long_cells: dict[str, LongCells]
    keys: Array | None
    levels: dict[str, pl.Series]


def count(table: Table) -> Count:
    specs, names = table.specs, table.values
    free = (name for name in names if specs[name].type == "category" and not specs[name].levels)
    numbers = (values for name, values in names.items() if specs[name].type == "number")
    return Count(
        table.sheet.file,
        table.height,
        table.reading,
        table.notation.mark,
        not table.notation.declared and any(_has_fraction(values) for values in numbers),
        specs,
        table.groups,
        {name: table.filled(name) for name in names},
        {name: _digests(values, specs[name].type == "flag") for name, values in names.items()},
        table.long_cells,
        np.sort(key_hashes(table)) if table.call.key else None,
        {name: names[name].drop_nulls().unique() for name in free if name not in table.call.key},
    )


def _has_fraction(values: pl.Series) -> bool:
    return any((own != own.floor()).any() for own in (values.head(100), values))


def _digests(values: pl.Series, is_flag: bool) -> bytes:
    """One for each chunk. Text is its cells' lengths and then their bytes, and a flag is one byte. A blank is −1."""
    starts = range(0, len(values), pieces.CHUNK)
    if values.dtype == pl.String:
        lengths = values.str.len_bytes().cast(pl.Int64).fill_null(-1).to_numpy().astype("<i4")
        texts = (joined(values.slice(at, pieces.CHUNK)) for at in starts)
        chunks = (lengths[at : at + pieces.CHUNK].tobytes() + text for at, text in zip(starts, texts, strict=True))
        return b"".join(hashlib.sha256(chunk).digest() for chunk in chunks)
    words = values.cast(pl.Int8).fill_null(-1).to_numpy() if is_flag else np.frombuffer(canonical(values), "<u8")
    return b"".join(hashlib.sha256(words[at : at + pieces.CHUNK].data).digest() for at in starts)


class Census:
    """The counts so far. They must be added in the order of the pieces."""

    def __init__(self) -> None:
        self.rows = 0
        self.specs: dict[str, ColumnSpec] = {}
        self.groups: dict[str, list[str]] = {}
        self.readings: dict[str, None] = {}
        self.filled: Counter[str] = Counter()
        self.rows_with: Counter[str] = Counter()
        self.keys = Repeats()
        self.cut_within_a_chunk = False
        """Empty lines, which are not rows, can shift a cut. The digests are then wrong until `digest_again`."""
        self._file_rows: Counter[str] = Counter()
        self._marks: dict[str, str | None] = {}
        self._digests: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
        self._digits: defaultdict[str, DigitsDigest] = defaultdict(DigitsDigest)
        self._levels: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)

    def add(self, piece: Count) -> None:
        for group, members in piece.groups.items():
            if (known := self.groups.get(group)) and members and (odd := set(known) ^ set(members)):
                message = f"the group `{group}` has {listing(sorted(odd))} in some files and not in others"
                raise refusal(Code.HEADER, message, "Give every file the same columns.", place=piece.file)
            self.groups[group] = known or members
        if piece.uses_mark and self._marks.setdefault(piece.file, piece.mark) != piece.mark:
            message = f"`{piece.file}` has `.` as its decimal mark in some rows, and `,` in others"
            raise refusal(Code.CELL, message, "Use one decimal mark throughout the file.", place=piece.file)
        self.cut_within_a_chunk |= self._file_rows[piece.file] % pieces.CHUNK > 0
        self._file_rows[piece.file] += piece.rows
        self.add_digits(piece.long_cells, piece.rows)
        self.specs |= piece.specs
        self.readings[piece.reading] = None
        self.filled.update(piece.filled)
        self.rows_with.update(dict.fromkeys(piece.specs, piece.rows))
        for name, digests in piece.digests.items():
            self._digests[name].update(digests)
        if piece.keys is not None:
            self.keys.add(piece.keys)
        for name, levels in piece.levels.items():
            held = self._levels[name]
            held.append(pl.DataFrame({"level": levels}).with_columns(file=pl.lit(piece.file)))
            if sum(map(len, held)) > 2 * len(held[0]):
                self._merge(name)

    def add_digits(self, long_cells: dict[str, LongCells], rows: int) -> None:
        """Count the next rows, with their long cells."""
        for name, own in long_cells.items():
            self._digits[name].add(own, first_row=self.rows)
        self.rows += rows

    def digest_again(self, values: Iterable[tuple[str, dict[str, pl.Series]]]) -> None:
        """From each piece's file and columns. The rows that do not fill a chunk wait for the file's next piece."""
        self._digests.clear()
        for _, own in groupby(values, lambda piece: piece[0]):
            waiting: dict[str, pl.Series] = {}
            for _, columns in own:
                for name, column in columns.items():
                    rows = pl.concat([waiting.get(name, column.clear()), column])
                    whole = len(rows) - len(rows) % pieces.CHUNK
                    self._digests[name].update(_digests(rows[:whole], self.specs[name].type == "flag"))
                    waiting[name] = rows[whole:]
            for name, rows in waiting.items():
                self._digests[name].update(_digests(rows, self.specs[name].type == "flag"))

    def column_digest(self, name: str) -> str:
        return self._digests[name].hexdigest()

    def digits_digest(self, name: str) -> str:
        return self._digits[name].hexdigest()

    def digest(self, *, with_digits: bool = True) -> str:
        columns = [
            [name, self.rows, self.column_digest(name) + (self.digits_digest(name) if with_digits else "")]
            for name in sorted(self.specs)
        ]
        return hashlib.sha256(msgspec.json.encode(columns)).hexdigest()

    def require_one_spelling(self) -> None:
        """Two files can spell a level in two ways, though each is consistent."""
        for name in list(self._levels):
            levels = self._merge(name)
            place = lambda row, files=levels["file"], name=name: f"{files[row]}, column `{name}`"  # noqa: E731
            column = cells.Cells(self.specs[name], levels["level"], place, keeps_points=True)
            cells.convert(column, cells.Notation(".", True), is_key=False)
            del self._levels[name]

    def _merge(self, name: str) -> pl.DataFrame:
        levels = pl.concat(self._levels[name]).unique("level", keep="first", maintain_order=True)
        if len(levels) > MAX_LEVELS:
            message = f"`{name}` has more than {MAX_LEVELS:,} levels"
            raise refusal(Code.LIMIT, message, "If it names the rows, make it the `key`.", place=levels["file"][-1])
        self._levels[name] = [levels]
        return levels
