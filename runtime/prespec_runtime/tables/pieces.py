"""Cut a partition into pieces that fit in memory, and read one.

Parquet is cut by rows, and plain text in UTF-8 by lines. Any other file is one piece. A cut falls after a multiple of
`CHUNK` records, so that each piece can take the digests of its own chunks.
"""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl

from prespec_compiler.plan import ColumnSpec, ReadTable
from prespec_runtime.tables.delimited import delimited_sheet, heading_lines
from prespec_runtime.tables.formats import PARQUET, is_plain_text, read_sheet
from prespec_runtime.tables.partitions import Partition
from prespec_runtime.tables.reading import wanted_columns
from prespec_runtime.tables.sheet import Sheet, folded
from prespec_runtime.tables.textfile import DataFile
from prespec_runtime.tables.typed import parquet_layout

CHUNK = 2**15
CELLS_A_PIECE = 2**22
BYTES_A_PIECE = 2**25
_BLOCK = 2**18
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Piece(NamedTuple):
    file: Partition
    stamp: tuple[int, int]
    """The file's size and time, which must stay as they are."""
    span: tuple[int, int] | None = None
    """Rows of Parquet, or bytes of text."""
    header_bytes: int = 0
    lines_before: int = 0


def cut(reading: tuple[ReadTable, bool], file: Partition) -> list[Piece]:
    call, early = reading
    source = DataFile(file.path, call.encoding, name=file.name)
    whole = Piece(file, source.stamp)
    if file.path.suffix.lower() in PARQUET:
        header, rows = parquet_layout(source)
        columns = sum(sum(map(spec.matches, header)) if spec.pattern else 1 for spec in call.columns)
        step = CHUNK << max(0, (CELLS_A_PIECE // CHUNK // max(1, columns)).bit_length() - 1)
        return [whole._replace(span=(at, min(rows, at + step))) for at in range(0, rows or 1, step)]
    if not is_plain_text(file.path) or call.encoding != "utf-8" or whole.stamp[0] <= BYTES_A_PIECE:
        return [whole]
    if call.conventions.ends_at_gap:
        # A piece could not know of a gap in an earlier one.
        return [whole]
    skipped = heading_lines(source, _in_the_file(call, early, file), call.conventions.skip)
    with source.opened("text") as raw:
        head = b"".join(raw.readline() for _ in range(skipped))
        # Lines that end in a bare carriage return cannot be counted here.
        if b"\r" in head.replace(b"\r\n", b""):
            return [whole]
        cuts = [(len(head), 0), *_cuts(raw)]
    ends = [*(start for start, _ in cuts[1:]), whole.stamp[0]]
    return [
        Piece(file, whole.stamp, (start, end), len(head), lines) for (start, lines), end in zip(cuts, ends, strict=True)
    ]


def _cuts(raw: io.BufferedReader) -> Iterator[tuple[int, int]]:
    """Each cut's offset, and the lines before it. A line feed ends no record if it is inside quotes, or its line is empty."""
    offset = last = raw.tell()
    lines = records = quotes = 0
    # The first two bytes are the last two before the block.
    buffer = np.full(2 + _BLOCK, ord("\n"), np.uint8)
    while size := raw.readinto(buffer[2:].data):
        codes = buffer[: 2 + size]
        is_feed, is_quote = codes == ord("\n"), codes[2:] == ord('"')
        is_line_empty = is_feed[1:-1] | (is_feed[:-2] & (codes[1:-1] == ord("\r")))
        is_end = is_feed[2:] & ~is_line_empty
        ended, marks = int(np.count_nonzero(is_end)), int(np.count_nonzero(is_quote))

        if marks or quotes % 2 or (offset + size >= last + BYTES_A_PIECE and records % CHUNK + ended >= CHUNK):
            at = np.flatnonzero(is_end)
            ends = at[(np.searchsorted(np.flatnonzero(is_quote), at) + quotes) % 2 == 0]
            for end in ends[-(records + 1) % CHUNK :: CHUNK].tolist():
                if offset + end >= last + BYTES_A_PIECE:
                    yield (last := offset + end + 1), lines + int(np.count_nonzero(is_feed[2 : 3 + end]))
            ended = len(ends)

        lines += int(np.count_nonzero(is_feed[2:]))
        offset, records, quotes = offset + size, records + ended, quotes + marks
        buffer[:2] = codes[-2:]


class _Lines(DataFile):
    """A file's header and some of its lines."""

    def __init__(self, piece: Piece, encoding: str) -> None:
        super().__init__(piece.file.path, encoding, name=piece.file.name, stamp=piece.stamp)
        self.piece = piece

    @contextmanager
    def opened(self, kind: str, *faults: type[BaseException]) -> Iterator[io.BufferedReader]:
        with super().opened(kind, *faults) as raw:
            yield io.BufferedReader(_Window(raw, self.piece))


class _Window(io.RawIOBase):
    """The bytes of the header and of the span, as if nothing lay between them."""

    def __init__(self, raw: io.BufferedReader, piece: Piece) -> None:
        start, end = piece.span or (0, 0)
        self._raw, self._head, self._gap, self._at = raw, piece.header_bytes, start - piece.header_bytes, 0
        self._size = end - self._gap

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        offset, end = (0, self._head) if self._at < self._head else (self._gap, self._size)
        self._raw.seek(self._at + offset)
        count = self._raw.readinto(memoryview(buffer)[: max(0, end - self._at)])
        self._at += count
        return count


def sheet_of(call: ReadTable, piece: Piece, early: bool) -> Sheet:
    file, wanted = piece.file, _in_the_file(call, early, piece.file)
    source = DataFile(file.path, call.encoding, name=file.name, stamp=piece.stamp)
    sheet: Sheet
    if piece.header_bytes and piece.span:
        lines, goes_on = _Lines(piece, call.encoding), piece.span[1] < piece.stamp[0]
        sheet = delimited_sheet(
            lines, wanted, "UTF-8 text", conventions=call.conventions, lines_before=piece.lines_before, goes_on=goes_on
        )
    else:
        sheet = read_sheet(
            source,
            wanted,
            sheet=call.sheet,
            decimal=call.decimal,
            declared=call.columns,
            key=call.key,
            conventions=call.conventions,
            rows=piece.span,
        )
    extra = {name: value for name, value in _named_by_folders(file).items() if sheet.position(name) is None}
    if not extra:
        return sheet
    about = sheet.lines, sheet.unit, sheet.reading, sheet.default_mark
    return _WithFolders(sheet.source, [*sheet.header, *extra], *about, sheet, list(extra.values()))


def _named_by_folders(file: Partition) -> dict[str, str | None]:
    """In `year=2024/part-0.parquet`, every row has the year 2024."""
    pairs = (folder.split("=", 1) for folder in Path(file.name).parent.parts if "=" in folder)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}


def _in_the_file(call: ReadTable, early: bool, file: Partition) -> Sequence[ColumnSpec]:
    given = set(map(folded, _named_by_folders(file)))
    return [spec for spec in wanted_columns(call, early) if folded(spec.name) not in given]


@dataclass(frozen=True)
class _WithFolders(Sheet):
    own: Sheet
    constants: list[str | None]

    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        width = len(self.own.header)
        columns = self.own.read({position: dtype for position, dtype in types.items() if position < width})
        for position in types.keys() - columns.keys():
            cell = pl.Series([self.constants[position - width]], dtype=pl.String)
            cell = cell if types[position] == pl.String else cell.cast(pl.Float64, strict=False).fill_null(np.nan)
            columns[position] = cell.new_from_index(0, len(self.lines))
        return columns

    def read_declared(self, kinds: Mapping[int, str]) -> dict[int, pl.Series]:
        own = {position: kind for position, kind in kinds.items() if position < len(self.own.header)}
        return self.own.read_declared(own) | super().read_declared({at: kinds[at] for at in kinds.keys() - own.keys()})

    def glimpse(self, positions: Collection[int]) -> dict[int, pl.Series]:
        return self.own.glimpse([position for position in positions if position < len(self.own.header)])
