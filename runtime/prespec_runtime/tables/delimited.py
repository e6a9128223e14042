"""A delimited text file as a rectangle of cells. The declared columns show where the header is and what separates them."""

import codecs
import csv
import io
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, repeat
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, counted, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.tables.cells import plain_numbers
from prespec_runtime.tables.sheet import Origin, Sheet, absent_from, no_such_columns
from prespec_runtime.tables.skeleton import full_records

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEADER_ROWS = 100
_HEADER_BYTES = 2**20
_GLIMPSED = 200
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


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
    lines_before: int = 0,
    goes_on: bool = False,
    row_of: Callable[[Indices], Indices] | None = None,
) -> DelimitedSheet:
    """If the source is a piece of a file, `lines_before` were left out between the header and its first line, and the
    file perhaps `goes_on` after its last.

    If it was written out from a grid, `row_of` gives the rows that lines stand for.
    """
    header = _find_header(source, wanted, separators)
    numbered = header._replace(line=header.line + lines_before)
    blocks = partial(source.blocks, header.line)
    body = (
        _as_written(blocks, numbered, folded=False)
        or _as_written(blocks, numbered, folded=True)
        or _regularised(blocks(), numbered, source.name)
    )
    reading = f"{kind}, separated by {SEPARATORS[header.separator]}, header on line {header.line}"
    mark = "." if header.separator == "," else None
    lines, unit = (row_of(body.lines), "row") if row_of else (body.lines, "line")
    sheet = DelimitedSheet(source, header.cells, lines, unit, reading, mark, header.separator, body.blocks, body.top)
    if not goes_on:
        _refuse_totals(sheet, body.last)
    return sheet


class _Header(NamedTuple):
    separator: str
    cells: list[str]
    line: int
    missing: list[ColumnSpec]


class _Body(NamedTuple):
    """`blocks` have whole records, which start on `lines`. `top` has the first few, and `last` is the last block."""

    blocks: Callable[[], Iterable[bytes]]
    lines: Indices
    top: bytes
    last: bytes


def _records(blocks: Iterable[bytes], separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of lines read so far."""
    text = (line for block in blocks for line in io.TextIOWrapper(io.BytesIO(block), "utf-8", "replace", "\n"))
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def header_line(source: Text, wanted: Sequence[ColumnSpec]) -> int:
    return _find_header(source, wanted, SEPARATORS).line


def _find_header(source: Text, wanted: Sequence[ColumnSpec], separators: Iterable[str]) -> _Header:
    head, file, candidates = next(source.blocks(), b"")[:_HEADER_BYTES], source.name, []
    last_line = len(head)
    for separator in separators:
        for line, raw in islice(_records([head], separator, strict=False), _HEADER_ROWS):
            if line > last_line:
                break
            if any(cells := [unicodedata.normalize("NFC", cell.strip()) for cell in raw]):
                candidates.append(_Header(separator, cells, line, absent_from(cells, wanted)))
                if not candidates[-1].missing and sum(map(bool, cells)) > 1:
                    last_line = line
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


def _as_written(blocks: Callable[[], Iterable[bytes]], header: _Header, *, folded: bool) -> _Body | None:
    """None unless polars can take the records as they are. If `folded`, a quoted cell may have several lines."""
    sizes, starts, line = [], [np.empty(0, np.intp)], header.line + 1
    top = block = rest = b""
    for lines in blocks():
        if not (
            found := full_records(block := rest + lines, header.separator.encode(), len(header.cells), folded=folded)
        ):
            return None
        ends, last_lines = found
        sizes.append(int(ends[-1]) + 1)
        top, rest = top or block[: ends[:_GLIMPSED][-1] + 1], block[sizes[-1] :]
        if folded:
            counts = np.arange(len(ends) + 1) if last_lines is None else np.append(0, last_lines)
            starts.append(line + counts[:-1])
        line += len(ends) if last_lines is None else int(last_lines[-1])
    numbers = np.concatenate(starts) if folded else np.arange(header.line + 1, line)
    return None if rest else _Body(partial(_recut, blocks, sizes), numbers, top, block)


def _recut(blocks: Callable[[], Iterable[bytes]], sizes: list[int]) -> Iterator[bytes]:
    """The source is read to its end, where it refuses a file that has changed."""
    rest = b""
    for lines, size in zip(blocks(), chain(sizes, repeat(sys.maxsize)), strict=False):
        block = rest + lines
        yield block[:size]
        rest = block[size:]


def _regularised(body: Iterable[bytes], header: _Header, file: str) -> _Body:
    """Write the records out again without the empty ones, and refuse a row that does not fit the header."""
    out, lines, widths = io.StringIO(), [], set()
    writer = csv.writer(out, delimiter=header.separator, lineterminator="\n")
    width, line = len(header.cells), header.line + 1
    named = max(position for position, cell in enumerate(header.cells) if cell) + 1
    odd: PrespecError | None = None
    try:
        for read, cells in _records(body, header.separator, strict=True):
            if any(map(str.strip, cells)):
                widths.add(len(cells))
                if len(cells) != width:
                    odd = odd or _ragged(file, line, cells, header)
                    cells = cells if len(cells) < named or any(cells[width:]) else (cells + [""] * width)[:width]
                # Empty cells at the end do no harm if every row has as many.
                if odd and (len(widths) > 1 or len(cells) != width):
                    raise odd
                writer.writerow(cells)
                lines.append(line)
            line = header.line + read + 1
    except csv.Error:
        remedy = "Close the quote at the end of its cell, and write a quote inside a cell twice."
        raise refusal(Code.ROW, "this row has a stray quote", remedy, place=f"{file}, line {line}") from None
    block = out.getvalue().encode()
    return _Body([block].copy, np.array(lines, dtype=np.intp), b"", block)


def _ragged(file: str, line: int, cells: list[str], header: _Header) -> PrespecError:
    return refusal(
        Code.ROW,
        f"this row has {counted(len(cells), 'cell')}, but the header has {len(header.cells)}",
        f"Complete or remove the row. Put quotes around a cell that holds {SEPARATORS[header.separator]}.",
        place=f"{file}, line {line}",
        reason=f"It starts `{header.separator.join(cells)[:60]}`.",
    )


def _refuse_totals(sheet: DelimitedSheet, last: bytes) -> None:
    for _, cells in _records([last[last.rfind(b"\n", 0, -1) + 1 :]], sheet.separator, strict=False):
        first = next((cell.strip() for cell in cells if cell.strip()), "")
        # A word that also stands in an earlier row is a level, not a summary.
        if (
            _TOTALS.fullmatch(first)
            and sum(len(re.findall(_whole_cell(first, sheet.separator), block)) for block in sheet.body()) == 1
        ):
            raise refusal(
                Code.ROW,
                f"the last row starts with `{first}`, and looks like a summary of the others",
                "Remove the row. If it is a unit, give it another name.",
                place=f"{sheet.file}, {sheet.unit} {sheet.lines[-1]}",
            )


def _whole_cell(text: str, separator: str) -> bytes:
    return rf'(?m)(?:^|[{separator}])[ "]*{re.escape(text)}[ "]*(?=[{separator}]|$)'.encode()
