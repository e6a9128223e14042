"""A delimited text file as a rectangle of cells. The declared columns show where the header is and what separates them."""

import codecs
import csv
import io
import sys
import unicodedata
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, repeat, takewhile
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, counted, refusal
from prespec_compiler.plan import NO_CONVENTIONS, ColumnSpec, Conventions
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.tables import odd_rows
from prespec_runtime.tables.cells import plain_numbers
from prespec_runtime.tables.digits import may_hold_long_cells
from prespec_runtime.tables.sheet import Origin, Sheet, absent_from, no_such_columns
from prespec_runtime.tables.skeleton import full_records

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEADER_ROWS = 100
_HEADER_BYTES = 2**20
_GLIMPSED = 200
MAX_COLUMNS = 100_000
_MOST_SEPARATORS = 5_000_000
"""In one line, whether or not they are inside quotes."""


class Text(Origin, Protocol):
    def blocks(self, skipped: int = 0) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class DelimitedSheet(Sheet):
    """The blocks of `body` have one record for each entry of `lines`, each with a cell for every entry of `header`."""

    separator: str
    body: Callable[[], Iterable[bytes]]
    top: bytes
    """Its first few records."""

    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        if not types or not len(self.lines):
            return {position: pl.Series(dtype=dtype) for position, dtype in types.items()}
        numbers = {position: np.empty(len(self.lines)) for position, dtype in types.items() if dtype == pl.Float64}
        texts: dict[int, list[pl.Series]] = {position: [] for position in types if position not in numbers}
        blanks, done = dict.fromkeys(numbers, 0), 0
        for columns in self._parsed_blocks(types):
            start, done = done, done + len(next(iter(columns.values())))
            if done > len(self.lines):
                break
            for position, values in columns.items():
                if position in numbers:
                    numbers[position][start:done] = values.to_numpy()
                    blanks[position] += values.null_count()
                else:
                    texts[position].append(values)
        if done != len(self.lines):
            raise refusal(Code.ROW, "the rows cannot be told apart", "Save the file again as CSV.", place=self.file)
        return {
            position: _with_blanks(numbers.pop(position), blanks[position])
            if position in blanks
            else pl.concat(texts.pop(position), rechunk=True)
            for position in types
        }

    def glimpse(self, positions: Collection[int]) -> dict[int, pl.Series]:
        return (
            self._parsed(self.top, dict.fromkeys(positions, pl.String), lenient=True) if self.top and positions else {}
        )

    def with_long_cells(self, positions: Collection[int]) -> set[int]:
        is_possible = positions and any(may_hold_long_cells(block, self.separator) for block in self.body())
        return set(positions) if is_possible else set()

    def _parsed_blocks(self, types: Mapping[int, type[pl.DataType]]) -> Iterator[dict[int, pl.Series]]:
        """Where polars finds only numbers, its nulls are empty cells. A column with a word, such as NA, goes through text."""
        numbers, wordy = {position for position, dtype in types.items() if dtype == pl.Float64}, set[int]()
        for block in self.body():
            try:
                columns = self._parsed(block, {**types, **dict.fromkeys(wordy, pl.String)}, lenient=False)
            except pl.exceptions.ComputeError:
                columns = self._parsed(block, dict.fromkeys(types, pl.String), lenient=True)
            for position in (position for position in numbers if columns[position].dtype == pl.String):
                text, columns[position] = columns[position], plain_numbers(columns[position])
                if columns[position].drop_nans().count() < text.count():
                    wordy.add(position)
            yield columns

    def _parsed(self, block: bytes, types: Mapping[int, type[pl.DataType]], *, lenient: bool) -> dict[int, pl.Series]:
        # polars would take a block that starts with `x^` for a compressed one, and would drop a leading byte-order
        # mark. Such a block gets a row of zeros in front.
        shielded = block.startswith((b"x", codecs.BOM_UTF8))
        frame = pl.read_csv(
            self.separator.encode().join([b"0"] * len(self.header)) + b"\n" + block if shielded else block,
            has_header=False,
            separator=self.separator,
            schema={str(position): types.get(position, pl.String) for position in range(len(self.header))},
            columns=sorted(types),
            ignore_errors=lenient,
        )
        return dict(zip(sorted(types), frame.slice(int(shielded)).get_columns(), strict=True))


def _with_blanks(numbers: Floats, blanks: int) -> pl.Series:
    """If the file spelt a NaN of its own, the blanks cannot be told from it, and stay NaN."""
    return pl.Series(numbers, nan_to_null=blanks > 0 and blanks == np.count_nonzero(np.isnan(numbers)))


def delimited_sheet(
    source: Text,
    wanted: Sequence[ColumnSpec],
    kind: str,
    separators: Iterable[str] = SEPARATORS,
    *,
    conventions: Conventions = NO_CONVENTIONS,
    lines_before: int = 0,
    goes_on: bool = False,
    row_of: Callable[[Indices], Indices] | None = None,
) -> DelimitedSheet:
    """If the source is a piece of a file, `lines_before` were left out between the header and its first line, and the
    file perhaps `goes_on` after its last.

    If it was written out from a grid, `row_of` gives the rows that lines stand for.
    """
    header = _find_header(source, wanted, separators)
    above = _lines_above_data(source, header, conventions.skip)
    numbered = header._replace(line=above + lines_before)

    def blocks() -> Iterator[bytes]:
        return _with_short_lines(source.blocks(above), header.separator, source.name)

    body = (
        _as_written(blocks, numbered, folded=False)
        or _as_written(blocks, numbered, folded=True)
        or _regularised(blocks(), numbered, source.name, conventions.ends_at_gap)
    )
    header = header._replace(cells=header.cells[: body.width])
    reading = f"{kind}, separated by {SEPARATORS[header.separator]}, header on line {header.line}"
    mark = "." if header.separator == "," else None
    lines, unit = (row_of(body.lines), "row") if row_of else (body.lines, "line")
    sheet = DelimitedSheet(source, header.cells, lines, unit, reading, mark, header.separator, body.blocks, body.top)
    if len(lines) and not conventions.keep_all_rows:
        edges = odd_rows.Edges(
            header=header.cells,
            first=[] if lines_before else body.first,
            last=[] if goes_on else body.last,
            gaps=body.gaps,
            height=len(lines),
            blanks=conventions.blanks,
            is_level=partial(_is_level, sheet, wanted),
        )
        if headings := odd_rows.heading_rows(edges):
            skip = _rows_up_to(source, header, int(body.lines[headings - 1]))
            raise odd_rows.heading_refusal(sheet, skip)
        if odd := odd_rows.row_below_table(edges):
            raise odd_rows.row_refusal(sheet, odd)
    return sheet


class _Header(NamedTuple):
    separator: str
    cells: list[str]
    line: int
    missing: list[ColumnSpec]


class _Body(NamedTuple):
    """`blocks` have whole records, which start on `lines`. `top` has the first few, if they need no mending."""

    blocks: Callable[[], Iterable[bytes]]
    lines: Indices
    top: bytes
    first: list[odd_rows.Row]
    last: list[odd_rows.Row]
    gaps: Sequence[odd_rows.Gap] = ()
    width: int | None = None
    """The number of cells in a record, if that may be fewer than the header has."""


def _records(blocks: Iterable[bytes], separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of lines read so far."""
    text = (line for block in blocks for line in io.TextIOWrapper(io.BytesIO(block), "utf-8", "replace", "\n"))
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def _cells(block: bytes, separator: str) -> list[odd_rows.Row]:
    """The cells of the block's first records."""
    return [cells for _, cells in islice(_records([block], separator, strict=False), odd_rows.SAMPLE)]


def heading_lines(source: Text, wanted: Sequence[ColumnSpec], skip: int) -> int:
    """The number of lines up to the end of the header and of the `skip` rows under it."""
    return _lines_above_data(source, _find_header(source, wanted, SEPARATORS), skip)


def _lines_above_data(source: Text, header: _Header, skip: int) -> int:
    """An empty row counts among the `skip` rows, and a row may have several lines."""
    records = _records(source.blocks(header.line), header.separator, strict=False)
    return header.line + max((lines for lines, _ in islice(records, skip)), default=0)


def _find_header(source: Text, wanted: Sequence[ColumnSpec], separators: Iterable[str]) -> _Header:
    head, file, candidates = next(source.blocks(), b"")[:_HEADER_BYTES], source.name, []
    last_line, is_too_wide = len(head), False
    for separator in separators:
        for line, raw in islice(_records([head], separator, strict=False), _HEADER_ROWS):
            if line > last_line:
                break
            if len(raw) > MAX_COLUMNS:
                is_too_wide = True
            elif any(cells := [unicodedata.normalize("NFC", cell.strip()) for cell in raw]):
                candidates.append(_Header(separator, cells, line, absent_from(cells, wanted)))
                if not candidates[-1].missing and sum(map(bool, cells)) > 1:
                    last_line = line
    if is_too_wide and all(header.missing or len(header.cells) == 1 for header in candidates):
        raise _too_wide(file, f"more than {MAX_COLUMNS:,} columns")
    if not candidates:
        raise refusal(Code.FILE, f"`{file}` is empty", "Give it a header line and its rows.", place=file)
    best = min(
        candidates,
        key=lambda header: (len(header.missing), sum(map(bool, header.cells)) == 1, header.line, -len(header.cells)),
    )
    if not best.missing:
        return best
    if b"\0" in head:
        remedy = 'Save it as CSV in UTF-8. If it is text in UTF-16, add `encoding "utf-16"` to the `data` block.'
        raise refusal(Code.FILE, f"`{file}` is not text in UTF-8", remedy, place=file)
    raise no_such_columns(best.missing, best.cells, file, f"{file}, line {best.line}")


def _too_wide(file: str, what: str) -> PrespecError:
    return refusal(Code.LIMIT, f"`{file}` has {what}", "Delete the columns that are empty or unused.", place=file)


def _with_short_lines(blocks: Iterable[bytes], separator: str, file: str) -> Iterator[bytes]:
    """The blocks, unless a line's cells alone would fill the memory."""
    mark = separator.encode()
    for block in blocks:
        if len(block) > _MOST_SEPARATORS and any(line.count(mark) > _MOST_SEPARATORS for line in io.BytesIO(block)):
            raise _too_wide(file, f"a line with more than {_MOST_SEPARATORS:,} {SEPARATORS[separator]}")
        yield block


def _as_written(blocks: Callable[[], Iterable[bytes]], header: _Header, *, folded: bool) -> _Body | None:
    """None unless polars can take the records as they are. If `folded`, a quoted cell may have several lines."""
    sizes, starts, line = [], [np.empty(0, np.intp)], header.line + 1
    top = bottom = rest = b""
    for lines in blocks():
        if not (
            found := full_records(block := rest + lines, header.separator.encode(), len(header.cells), folded=folded)
        ):
            return None
        ends, last_lines = found
        sizes.append(int(ends[-1]) + 1)
        top, rest = top or block[: ends[:_GLIMPSED][-1] + 1], block[sizes[-1] :]
        last_start = ends[-odd_rows.SAMPLE - 1] + 1 if len(ends) > odd_rows.SAMPLE else 0
        bottom = block[last_start : sizes[-1]]
        if folded:
            counts = np.arange(len(ends) + 1) if last_lines is None else np.append(0, last_lines)
            starts.append(line + counts[:-1])
        line += len(ends) if last_lines is None else int(last_lines[-1])
    numbers = np.concatenate(starts) if folded else np.arange(header.line + 1, line)
    if rest:
        return None
    first = _cells(top, header.separator)
    return _Body(partial(_recut, blocks, sizes), numbers, top, first, _cells(bottom, header.separator))


def _recut(blocks: Callable[[], Iterable[bytes]], sizes: list[int]) -> Iterator[bytes]:
    """The source is read to its end, where it refuses a file that has changed."""
    rest = b""
    for lines, size in zip(blocks(), chain(sizes, repeat(sys.maxsize)), strict=False):
        block = rest + lines
        yield block[:size]
        rest = block[size:]


def _regularised(body: Iterable[bytes], header: _Header, file: str, ends_at_gap: bool) -> _Body:
    """Write the records out again without the empty ones, and refuse a row that does not fit the header."""
    out = io.StringIO()
    lines: list[int] = []
    widths: set[int] = set()
    writer = csv.writer(out, delimiter=header.separator, lineterminator="\n")
    width, line = len(header.cells), header.line + 1
    named = max(position for position, cell in enumerate(header.cells) if cell) + 1
    odd: PrespecError | None = None
    recent: deque[odd_rows.Row] = deque(maxlen=odd_rows.SAMPLE)
    gaps: list[odd_rows.Gap] = []
    after_gap = False
    try:
        for read, cells in _records(body, header.separator, strict=True):
            if any(map(str.strip, cells)):
                widths.add(len(cells))
                if len(cells) != width:
                    odd = odd or _ragged(file, line, cells, header, below_gap=after_gap or bool(gaps))
                # Empty cells at the end do no harm if every row has as many.
                if odd and (len(widths) > 1 or len(cells) < named or any(cells[width:])):
                    raise odd
                cells = cells[:width]
                if after_gap and len(gaps) < odd_rows.MOST_GAPS:
                    gaps.append(odd_rows.Gap(len(lines), list(recent), cells))
                after_gap = False
                recent.append(cells)
                writer.writerow(cells)
                lines.append(line)
            elif lines:
                if ends_at_gap:
                    break
                after_gap = True
            line = header.line + read + 1
    except csv.Error:
        remedy = "Close the quote at the end of its cell, and write a quote inside a cell twice."
        raise refusal(Code.ROW, "this row has a stray quote", remedy, place=f"{file}, line {line}") from None
    block = out.getvalue().encode()
    first, starts = _cells(block, header.separator), np.array(lines, dtype=np.intp)
    return _Body([block].copy, starts, b"", first, list(recent), gaps, min(widths, default=None))


def _ragged(file: str, line: int, cells: list[str], header: _Header, *, below_gap: bool) -> PrespecError:
    remedy = f"Complete or remove the row. Put quotes around a cell that holds {SEPARATORS[header.separator]}."
    if below_gap:
        remedy += " If the table ends at the empty row above, add `ends at gap` to the `data` block."
    return refusal(
        Code.ROW,
        f"this row has {counted(len(cells), 'cell')}, but the header has {len(header.cells)}",
        remedy,
        place=f"{file}, line {line}",
        reason=f"It starts `{header.separator.join(cells)[:60]}`.",
    )


def _rows_up_to(source: Text, header: _Header, line: int) -> int:
    """The number of rows under the header, empty ones too, up to the one that starts on this line."""
    records = _records(source.blocks(header.line), header.separator, strict=False)
    earlier = takewhile(lambda record: header.line + record[0] < line, records)
    return len(list(earlier)) + 1


def _is_level(sheet: DelimitedSheet, wanted: Sequence[ColumnSpec], position: int, word: str) -> bool:
    if any(word in (spec.levels or ()) and sheet.position(spec.name) == position for spec in wanted):
        return True

    column = sheet.read({position: pl.String})[position]
    return (column.str.strip_chars() == word).sum() > 1
