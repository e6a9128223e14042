"""Find the rows of a text file or a worksheet that are not units: further headings, summaries, notes, another table.

Such rows stand under the header, at the end, or after an empty row. Each is compared with the rows beside it, in all the
file's columns, since the word "Mean" often stands in one that is not declared.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, Shown
from prespec_runtime.tables.cells import BLANKS
from prespec_runtime.tables.sheet import Sheet

Row = list[str]

SAMPLE = 40
"""So many rows show what the table's rows are like."""
MOST_GAPS = 200
_MOST_COLUMNS = 30
_MOST_HEADINGS = 4
_MOST_SUMMARIES = 12
_LEAST_ROWS = 3
_LONGEST_CELL = 80
_SHORTEST_RANDOM_ID = 8

_NUMBER = re.compile(r"[+−-]?[.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?\s*%?")
_DATE = re.compile(r"[0-9]{1,4}[-/][0-9]{1,2}[-/][0-9]{1,4}([ T].*)?|[0-9]{4}[- :]?[MQ][0-9]{1,2}")
_YEAR = re.compile(r"(19|20)[0-9]{2}")
_COLUMN_NUMBER = re.compile(r"[-(\[]?([0-9]{1,3})[)\]]?")
_TOTAL_WORDS = r"(grand |sub-?)?totals?|sum|summe|gesamt|insgesamt|totaal|totale|totalt|合计|合計|итого"
_SUMMARY_WORDS = (
    r"(weighted |overall |grand )?(mean|average|avg|median)( (of|across|over) .*)?"
    r"|(standard|std?\.?) ?(dev(iation)?|err(or)?)|variance"
    r"|mittelwert|durchschnitt|moyenne|promedio|média|gemiddelde"
)
_DOUBTFUL_WORDS = (
    r"m|s\.?d|s\.?e|sem|std|var|cv|n|obs|observations|count|min(imum)?|max(imum)?|range|all|overall|pooled"
    r"|mode|skew(ness)?|kurtosis|iqr|([0-9]+ ?% )?ci"
)
"""These are also names: South Dakota, Sweden, Max."""
_REMARK = r"\s*(\(.*\))?[.:]?"
_TOTAL = re.compile(f"({_TOTAL_WORDS}){_REMARK}", re.IGNORECASE)
_SUMMARY = re.compile(f"({_TOTAL_WORDS}|{_SUMMARY_WORDS}){_REMARK}", re.IGNORECASE)
_MAYBE_SUMMARY = re.compile(rf"({_DOUBTFUL_WORDS}){_REMARK}|({_TOTAL_WORDS}|{_SUMMARY_WORDS})\s.*", re.IGNORECASE)
_NOTE = re.compile(r"(notes?|sources?)\s*:.*|table [0-9].*", re.IGNORECASE | re.DOTALL)
_HEADING = re.compile(r"((series|variable|item) )?(codes?|units?):?", re.IGNORECASE)
_SURVEY_HEADING = '{"ImportId":'

_IS_SUMMARY = "looks like a summary of the others"
_IS_APART = "follows an empty row and is unlike the rows above, as a summary, a note or another table would be"


class Gap(NamedTuple):
    """One or more empty rows inside a table."""

    record: int
    """The number of the row after them, from 0."""
    above: list[Row]
    below: Row


@dataclass(frozen=True)
class Edges:
    """A table's first and last rows, and its gaps. A piece from the middle of a file has no first or last rows."""

    header: Row
    first: list[Row]
    last: list[Row]
    gaps: Sequence[Gap]
    height: int
    blanks: Sequence[str]
    is_level: Callable[[int, str], bool]
    """Whether this word is a level of the column at this position: it is declared as one, or several rows have it."""

    def tidy(self, row: Row) -> Row:
        """The row's first cells, trimmed, with every mark for a blank emptied."""
        cells = (cell.strip()[:_LONGEST_CELL] for cell in row[:_MOST_COLUMNS])
        return ["" if cell.lower() in BLANKS or cell in self.blanks else cell for cell in cells]


class Word(NamedTuple):
    text: str
    column: str


class OddRow(NamedTuple):
    record: int
    problem: str
    after_gap: bool = False
    word: Word | None = None
    """The word with which it starts, if that is the sign."""


class OddRowError(PrespecError):
    """A row that does not look like data, with the statement that would leave it out, if one would."""

    skip = 0
    ends_at_gap = False


class _Column:
    """What a column's cells are like in some ordinary rows."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.filled = [cell for cell in cells if cell]
        self.is_full = len(self.filled) == len(cells)

    def always(self, holds: Callable[[str], object]) -> bool:
        return len(self.filled) >= _LEAST_ROWS and all(map(holds, self.filled))

    @property
    def is_numeric(self) -> bool:
        return self.always(_NUMBER.fullmatch)

    @property
    def is_fractional(self) -> bool:
        return self.is_numeric and 2 * sum(map(_is_whole, self.filled)) < len(self.filled)

    @property
    def has_ids(self) -> bool:
        """Whether it holds numbers, or ids that follow one pattern. Names such as gpt-4 and llama-3 do not."""
        if not self.always(_has_digit):
            return False
        return self.is_numeric or len(self.patterns) == 1 or self._has_random_ids

    @property
    def patterns(self) -> set[str]:
        return set(map(_pattern, self.filled))

    @property
    def _has_random_ids(self) -> bool:
        lengths = set(map(len, self.filled))
        return len(lengths) == 1 and min(lengths) >= _SHORTEST_RANDOM_ID

    @property
    def has_few_levels(self) -> bool:
        return len(self.filled) >= _LEAST_ROWS and 2 * len(set(self.filled)) <= len(self.filled)

    def rules_out(self, cell: str) -> bool:
        """Whether the cell is text among numbers, or a plain word among ids or dates."""
        if _NUMBER.fullmatch(cell) or not any(map(str.isalnum, cell)):
            return False
        return self.is_numeric or (not _has_digit(cell) and self.has_ids)

    def vouches_for(self, cell: str) -> bool:
        """Whether the cell is a number among numbers, an id among ids, or one of the column's values."""
        if not cell or self.rules_out(cell):
            return False
        if self.has_ids and not self.is_numeric and not self._has_random_ids:
            return _pattern(cell) in self.patterns
        return cell in self.filled or (_has_digit(cell) and self.always(_has_digit))


def _columns(rows: Sequence[Row]) -> list[_Column]:
    return [_Column(cells) for cells in zip(*rows, strict=False)]


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _pattern(cell: str) -> str:
    """M0 for both M7 and M12."""
    return re.sub("[0-9]+", "0", cell)


def _is_whole(cell: str) -> bool:
    return cell.lstrip("+-").isdigit()


# Under the header.


def heading_rows(edges: Edges) -> int:
    """How many of the first rows are not data."""
    if count := survey_headings(edges.first):
        return count

    rows = [edges.tidy(row) for row in edges.first]
    for count in range(min(_MOST_HEADINGS, len(rows) - _LEAST_ROWS), 0, -1):
        columns = _columns(rows[count:])
        if all(_is_heading(row, columns, edges) for row in rows[:count]):
            return count
    return 0


def survey_headings(first: Sequence[Row]) -> int:
    """How many of the first rows are the further headings of a Qualtrics export, whose last is unmistakable."""
    for count, row in enumerate(first[:_MOST_HEADINGS], 1):
        if any(cell.startswith(_SURVEY_HEADING) for cell in row):
            return count
    return 0


def _is_heading(row: Row, columns: list[_Column], edges: Edges) -> bool:
    # A task may be called "code", and a model "mean".
    names_codes = _HEADING.fullmatch(row[0]) and all(map(_is_whole, filter(_NUMBER.fullmatch, row)))
    names_summary = _TOTAL.fullmatch(row[0]) or (_SUMMARY.fullmatch(row[0]) and columns[0].rules_out(row[0]))
    if (names_codes or names_summary) and not edges.is_level(0, row[0]):
        return True
    return _has_only_words(row, columns) or _numbers_the_columns(row, columns) or _has_codes(row, columns)


def _has_only_words(row: Row, columns: list[_Column]) -> bool:
    """Questions, units or labels: no cell is like those of its column, and two are plainly unlike them."""
    pairs = list(zip(row, columns, strict=False))
    if any(column.vouches_for(cell) for cell, column in pairs):
        return False

    ruled_out = sum(column.rules_out(cell) for cell, column in pairs)
    new_levels = sum(bool(cell) and column.has_few_levels and not column.rules_out(cell) for cell, column in pairs)
    if not row[0] and columns[0].is_full and columns[0].has_ids:
        ruled_out += 1
    return ruled_out > 0 and ruled_out + new_levels >= 2


def _numbers_the_columns(row: Row, columns: list[_Column]) -> bool:
    """1, 2, 3 and so on, where the columns hold words, fractions or far larger numbers."""
    numbered = []
    for cell, column in zip(row, columns, strict=False):
        match = _COLUMN_NUMBER.fullmatch(cell)
        if match:
            numbered.append((int(match[1]), column))
        elif _has_digit(cell):
            return False

    numbers = [number for number, _ in numbered]
    if len(numbers) < 3 or numbers[0] > 2 or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        return False

    among_words = any(column.always(lambda cell: not _NUMBER.fullmatch(cell)) for _, column in numbered)
    unlike = sum(column.is_fractional or column.always(lambda cell: len(cell) > 2) for _, column in numbered)
    return among_words or (len(columns[0].filled) >= 2 * _LEAST_ROWS and 2 * unlike > len(numbered))


def _has_codes(row: Row, columns: list[_Column]) -> bool:
    """No date, id or name where the other rows have one, and then whole numbers alone."""
    codes = [(cell, column) for cell, column in zip(row[1:], columns[1:], strict=False) if cell]
    if not codes or not all(_is_whole(cell) for cell, _ in codes):
        return False

    names = columns[0]
    if names.rules_out(row[0]) and names.always(_DATE.fullmatch):
        return True

    has_names = names.is_full and names.always(lambda cell: not _NUMBER.fullmatch(cell))
    lacks_a_name = names.rules_out(row[0]) or (has_names and (not row[0] or _is_whole(row[0])))
    fractional = sum(column.is_fractional for _, column in codes)
    # A baseline may be 0, or 100, throughout.
    return lacks_a_name and fractional >= 2 and len({cell for cell, _ in codes}) > 1


def heading_refusal(sheet: Sheet, skip: int) -> OddRowError:
    message = "this row is unlike those below it, and looks like a heading, a row of codes or a total"
    remedy = f"Add `skip {skip}` to the `data` block. If the row is a unit like the others, add `keep all rows`."

    error = OddRowError(Diagnostic(Code.ROW, message, remedy=remedy, place=sheet.row_place(0)))
    error.skip = skip
    return error


# Below the table.


def row_below_table(edges: Edges) -> OddRow | None:
    """The first row that seems to lie below the table's end."""
    # Where most rows follow an empty one, the file is double-spaced, and a gap means nothing.
    gaps = [gap for gap in edges.gaps if len(gap.above) >= 2]
    if len(edges.gaps) >= _LEAST_ROWS and 2 * len(edges.gaps) > edges.gaps[-1].record:
        gaps = []

    for gap in gaps:
        odd = _after_gap(gap, edges)
        if odd:
            return odd._replace(after_gap=gap is edges.gaps[0])
    return _among_the_last(edges)


def _after_gap(gap: Gap, edges: Edges) -> OddRow | None:
    """The row after a gap, if it is unlike those above."""
    row = edges.tidy(gap.below)
    columns = _columns([edges.tidy(above) for above in gap.above])
    is_near_end = edges.height - gap.record <= _MOST_SUMMARIES

    word = _summary_word(row, edges, doubtful_too=is_near_end and not _is_like_names_above(row, columns))
    if word:
        return OddRow(gap.record, _IS_SUMMARY, word=word)

    pairs = list(zip(row, columns, strict=False))
    numeric = [column.rules_out(cell) for cell, column in pairs if cell and column.is_numeric]
    full = [not cell for cell, column in pairs if column.is_full]
    has_words_for_numbers = 2 * sum(numeric) > len(numeric)
    is_mostly_empty = len(gap.above) >= _LEAST_ROWS and 2 * sum(full) > len(full)
    lacks_an_id = columns[0].is_full and _lacks_an_id(gap, row, columns[0], edges)
    is_header = row == edges.tidy(edges.header) or _has_years_for_headings(row, columns)

    # A unit that awaits its values is mostly empty too, but has a name like the others.
    is_title = is_mostly_empty and columns[0].always(lambda name: len(name.split()) < len(row[0].split()))
    if has_words_for_numbers or is_title or lacks_an_id or is_header or _is_note(row, columns):
        return OddRow(gap.record, _IS_APART)
    return None


def _lacks_an_id(gap: Gap, row: Row, ids: _Column, edges: Edges) -> bool:
    """Whether the row has a word in place of an id or, like all the rows below it, nothing at all."""
    if row[0]:
        return ids.has_ids and not _has_digit(row[0])

    rows_left = edges.height - gap.record
    if len(ids.filled) < _LEAST_ROWS or rows_left > len(edges.last):
        # Far from the end, a blank among numbers is a missing value.
        return ids.has_ids and not ids.is_numeric
    return not any(edges.tidy(below)[0] for below in edges.last[-rows_left:])


def _has_years_for_headings(row: Row, columns: list[_Column]) -> bool:
    """Whether all its numbers are successive years, in columns that have no year above."""
    numbers = [(cell, column) for cell, column in zip(row, columns, strict=False) if _NUMBER.fullmatch(cell)]
    if len(numbers) < 2 or not all(_YEAR.fullmatch(cell) for cell, _ in numbers):
        return False

    years = [int(cell) for cell, _ in numbers]
    has_years_above = any(_YEAR.fullmatch(cell) for _, column in numbers for cell in column.filled)
    return years == list(range(years[0], years[0] + len(years))) and not has_years_above


def _is_like_names_above(row: Row, columns: list[_Column]) -> bool:
    """Whether the row starts with an abbreviation such as SD, in a column of others as long."""
    return row[0].isupper() and columns[0].always(lambda cell: cell.isalpha() and len(cell) == len(row[0]))


def _among_the_last(edges: Edges) -> OddRow | None:
    """A summary or a note among the last rows, with nothing but others of its kind below it."""
    rows = [edges.tidy(row) for row in edges.last]
    start = len(rows)
    earliest = max(0, len(rows) - _MOST_SUMMARIES)
    while start > earliest and _may_be_no_unit(rows[start - 1]):
        start -= 1

    # Where the ids end at a summary, it does not matter what the rows below that are called.
    for index in range(earliest, start):
        if _SUMMARY.fullmatch(rows[index][0]) and _ids_end_at(index, rows):
            start = index
            break

    columns = _columns(rows[:start])
    # One such word may be a name, but not one after another, as N, Min and Max.
    are_several = len({row[0] for row in rows[start:] if _MAYBE_SUMMARY.fullmatch(row[0])}) >= 2
    for index, row in enumerate(rows[start:], start):
        record = edges.height - len(rows) + index
        stands_out = bool(columns) and (
            columns[0].rules_out(row[0]) or (are_several and not _is_like_names_above(row, columns))
        )
        word = _summary_word(row, edges, doubtful_too=stands_out)
        if word:
            return OddRow(record, _IS_SUMMARY, word=word)
        if _is_note(row, columns):
            return OddRow(record, "looks like a note under the table")
    return None


def _ids_end_at(index: int, rows: list[Row]) -> bool:
    ids = _Column([row[0] for row in rows[:index]])
    return ids.has_ids and not any(ids.vouches_for(row[0]) for row in rows[index:])


def _may_be_no_unit(row: Row) -> bool:
    first = next(filter(None, row), "")
    return bool(_SUMMARY.fullmatch(first) or _MAYBE_SUMMARY.fullmatch(first)) or sum(map(bool, row)) <= 1


def _is_note(row: Row, columns: list[_Column]) -> bool:
    """A lone cell such as "Source: ..." or "Table 2", unless the units have such names."""
    if not _NOTE.fullmatch(row[0]) or len(row) < 2 or any(row[1:]):
        return False
    return bool(columns) and not any(map(_NOTE.fullmatch, columns[0].filled))


def _summary_word(row: Row, edges: Edges, *, doubtful_too: bool) -> Word | None:
    """The row's first cell that is not blank, if it names a summary and is not a level."""
    filled = [position for position, cell in enumerate(row) if cell]
    if not filled:
        return None

    first = row[filled[0]]
    if not (_SUMMARY.fullmatch(first) or (doubtful_too and _MAYBE_SUMMARY.fullmatch(first))):
        return None
    # With no number beside it, a word such as "Average" is somebody's answer.
    if not _TOTAL.fullmatch(first) and not any(_has_digit(row[position]) for position in filled[1:]):
        return None
    return None if edges.is_level(filled[0], first) else Word(first, edges.header[filled[0]])


def row_refusal(sheet: Sheet, odd: OddRow) -> OddRowError:
    removal = "Add `ends at gap` to the `data` block, or remove the row." if odd.after_gap else "Remove the row."
    remedy = f"{removal} If it is a unit like the others, add `keep all rows`."

    message = f"this row {odd.problem}"
    wordless = None
    if odd.word:
        wordless = Shown((odd.word.column,), message, "", remedy)
        message = f"this row starts with `{odd.word.text}`, and {odd.problem}"

    error = OddRowError(Diagnostic(Code.ROW, message, remedy=remedy, place=sheet.row_place(odd.record), shows=wordless))
    error.ends_at_gap = odd.after_gap
    return error
