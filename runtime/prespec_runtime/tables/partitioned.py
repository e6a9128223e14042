"""A table in a folder, or behind a pattern: read a piece at a time, as often as needed, and never held whole."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, counted, refusal
from prespec_compiler.plan import ColumnSpec, ReadTable
from prespec_runtime.arrays import Array
from prespec_runtime.results.study import InputFile
from prespec_runtime.tables.census import Census, Count, count
from prespec_runtime.tables.digits import LongCells
from prespec_runtime.tables.partitions import partitions, title
from prespec_runtime.tables.pieces import Piece, cut, sheet_of
from prespec_runtime.tables.reading import no_rows, piece_table, whole_table
from prespec_runtime.tables.repeats import key_hashes
from prespec_runtime.tables.stacked import Stacked
from prespec_runtime.tables.table import Start, Table
from prespec_runtime.threads import one_thread
from prespec_runtime.workers import Progress, Result, Shared, Workers, no_task

MAX_GATHERED = 500_000_000


class _Pass(NamedTuple):
    call: ReadTable
    narrowed: ReadTable
    early: bool
    counting: bool
    task: Callable[[Any, Table], Any]
    shared: Any


@one_thread()
def _visit(of: _Pass, item: tuple[Piece, str | None, Start]) -> tuple[Count | None, Any] | None:
    """None for a piece without rows. The header is found by all the declared columns, so that every pass finds the same."""
    piece, mark, start = item
    if not len((sheet := sheet_of(of.call, piece, of.early)).lines):
        return None
    table = piece_table(replace(of.narrowed, decimal=of.call.decimal or mark), sheet, of.early, screened=of.counting)
    table.start = start
    return count(table) if of.counting else None, of.task(of.shared, table)


class Partitioned:
    """The first whole pass also takes the census, and ends with an error if the pieces do not fit together."""

    def __init__(
        self, call: ReadTable, path: Path, workers: Workers, progress: Progress, *, early: bool = False
    ) -> None:
        self.call, self.name, self.early = call, title(path), early
        self._workers, self._progress = workers, progress
        if call.spread:
            message = "`spread` needs one file, and this table has a folder or a pattern"
            raise refusal(Code.FILE, message, "Put the long rows in one file.", place=self.name)
        self.files = partitions(path.absolute())
        if not self.files:
            remedy = "Check the path, which is relative to the spec. Names that start with `.` or `_` are left out."
            raise refusal(Code.FILE, f"cannot read `{self.name}`: it has no data file", remedy, place=str(path))
        pieces = (piece for own in workers.map(cut, (call, early), self.files) for piece in own)
        self._marks: dict[Piece, str | None] = dict.fromkeys(pieces)
        """Each piece, with its decimal mark once that is known."""
        self._starts = _expected_starts(list(self._marks))
        self.starts_were_wrong = False
        """Whether the first pass misplaced some piece, as an empty line or an empty file makes it do. Later ones do not."""
        self._census: Census | None = None

    def map(
        self, task: Callable[[Shared, Table], Result], shared: Shared, only: Collection[str] | None = None
    ) -> Iterator[Result]:
        """The task's result for each piece that has rows. After the census, a pass may read `only` some columns."""
        census, marks = None if self._census else Census(), dict(self._marks)
        narrowed = self.call if census or only is None else self._narrowed(only)
        of = _Pass(self.call, narrowed, self.early, census is not None, task, shared)
        visits = self._workers.map(_visit, of, [(piece, mark, self._starts[piece]) for piece, mark in marks.items()])
        heights: dict[Piece, int] = {}
        with self._progress(self.name, len(marks)) as advance, one_thread():
            for piece, found in zip(self._marks, visits, strict=True):
                advance(1)
                if found:
                    if census and found[0]:
                        census.add(found[0])
                        marks[piece] = found[0].mark
                        heights[piece] = found[0].rows
                    yield found[1]
        if census:
            starts = _true_starts(heights)
            self.starts_were_wrong = any(start != self._starts[piece] for piece, start in starts.items())
            self._starts |= starts
            self._conclude(census, marks)

    def _conclude(self, census: Census, marks: dict[Piece, str | None]) -> None:
        """The checks may need passes of their own. The census stands only if they succeed."""
        if not census.rows:
            raise no_rows(self.name)
        census.require_one_spelling()
        self._marks, self._census = marks, census
        try:
            self._require_unique(census.keys.suspects())
            if census.cut_within_a_chunk:
                census.digest_again(self.map(_values, None))
        except BaseException:
            self._census = None
            raise

    def _narrowed(self, names: Collection[str]) -> ReadTable:
        groups = {group for group, members in self.groups.items() if any(name in names for name in members)}
        columns = tuple(spec for spec in self.call.columns if spec.name in names or spec.name in groups)
        columns = columns or self.call.columns[:1]
        # A key's cells are read by other rules: in a key, NA is not a blank.
        key = tuple(name for name in self.call.key if any(spec.name == name for spec in columns))
        return replace(self.call, columns=columns, key=key)

    def _require_unique(self, suspects: Array) -> None:
        seen: dict[tuple[object, ...], str] = {}
        for found in self.map(_rows_with, suspects, self.call.key) if len(suspects) else ():
            for key, name, place in found:
                if key in seen:
                    remedy = "Remove one of the rows, or add a column to the key."
                    raise refusal(Code.KEY, f"duplicate key `{name}`, also in {seen[key]}", remedy, place=place)
                seen[key] = place

    @property
    def census(self) -> Census:
        if self._census is None:
            list(self.map(no_task, None))
        assert self._census
        return self._census

    @property
    def is_counted(self) -> bool:
        return self._census is not None

    @property
    def height(self) -> int:
        return self.census.rows

    @property
    def specs(self) -> dict[str, ColumnSpec]:
        return self.census.specs

    @property
    def groups(self) -> dict[str, list[str]]:
        return self.census.groups

    @property
    def sha256(self) -> str:
        """Of the declared columns' values. The files' other columns, such as the documents' text, are never read."""
        return self.census.digest()

    def filled(self, name: str) -> int:
        return self.census.filled[name]

    def column_digest(self, name: str) -> str:
        return self.census.column_digest(name)

    def digits_digest(self, name: str) -> str:
        return self.census.digits_digest(name)

    def census_of_rows(self, start: int, stop: int) -> Census:
        """The digests that the table would have with these rows alone."""
        census = Census()
        census.specs = self.specs

        def chosen() -> Iterator[tuple[str, dict[str, pl.Series]]]:
            passed = 0
            for file, values, long_cells in self.map(_cells, None):
                height = len(next(iter(values.values())))
                rows = np.arange(max(start - passed, 0), min(stop - passed, height))
                passed += height
                census.add_digits({name: own.among(rows) for name, own in long_cells.items()}, len(rows))
                yield file, {name: column.gather(rows) for name, column in values.items()}

        census.digest_again(chosen())
        return census

    def describe(self, *, with_digits: bool = True) -> InputFile:
        reading = f"{counted(len(self.files), 'file')}: {'; '.join(list(self.census.readings)[:3])}"
        digest = self.census.digest(with_digits=with_digits)
        return InputFile(self.call.name, self.name, digest, digest, self.height, reading, self.call.statements)

    @cached_property
    def first_piece(self) -> Table:
        sheets = (sheet_of(self.call, piece, self.early) for piece in self._marks)
        if (sheet := next((sheet for sheet in sheets if len(sheet.lines)), None)) is None:
            raise no_rows(self.name)
        return piece_table(self.call, sheet, self.early)

    @cached_property
    def gathered(self) -> Table:
        """All of it, in memory."""
        if (cells := self.height * len(self.specs)) > MAX_GATHERED:
            message = f"this needs all {cells:,} cells of `{self.name}` in memory, and the limit is {MAX_GATHERED:,}"
            remedy = "Use fewer files. Only `measure`, and `effect` with a linear learner, can run a piece at a time."
            raise refusal(Code.LIMIT, message, remedy, place=self.name)
        declared, marks = list(self.specs), set(self._marks.values()) - {None}
        call = replace(self.call, decimal=self.call.decimal or (marks.pop() if len(marks) == 1 else None))
        sheets = [sheet for piece in self._marks if len((sheet := sheet_of(call, piece, self.early)).lines)]
        return whole_table(call, Stacked.of(self, sheets, declared), self.early)


def _expected_starts(pieces: list[Piece]) -> dict[Piece, Start]:
    """Before any row is read: as if every file had rows, and every line of text were one."""
    starts = {}
    for number, (_, own) in enumerate(groupby(pieces, lambda piece: piece.file)):
        for piece in own:
            rows = piece.span[0] if piece.span and not piece.header_bytes else piece.lines_before
            starts[piece] = Start(number, rows)
    return starts


def _true_starts(heights: dict[Piece, int]) -> dict[Piece, Start]:
    """From the number of rows in each piece that has any."""
    starts = {}
    for number, (_, own) in enumerate(groupby(heights, lambda piece: piece.file)):
        rows = 0
        for piece in own:
            starts[piece] = Start(number, rows)
            rows += heights[piece]
    return starts


def _values(shared: None, table: Table) -> tuple[str, dict[str, pl.Series]]:
    return table.sheet.file, table.values


def _cells(shared: None, table: Table) -> tuple[str, dict[str, pl.Series], dict[str, LongCells]]:
    return table.sheet.file, table.values, table.long_cells


def _rows_with(hashes: Array, table: Table) -> list[tuple[tuple[object, ...], str, str]]:
    """The key, its spelling and the place of some rows whose key has one of these hashes."""
    rows = np.flatnonzero(np.isin(key_hashes(table), hashes))[: 2 * len(hashes) + 1]
    keys = zip(*(table.values[name].gather(rows) for name in table.call.key), strict=True)
    places = (f"{table.sheet.file}, {name}" for name in table.sheet.record_names(rows))
    return list(zip(keys, table.row_names(rows), places, strict=True))
