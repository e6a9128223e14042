"""Convert cells by their declared type. Numbers, flags and dates (days since 1970) all become floats; a blank is null."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, Shown, counted, did_you_mean, listing, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_compiler.terms import MAX_DIGITS, MAX_EXPONENT
from prespec_runtime.tables.ids import plain_ids, saved_as_floats
from prespec_runtime.tables.sheet import ENCODING_REMEDY
from prespec_runtime.tables.texts import SAMPLE, codes_among, distinct_if_few, joined, spellings_repeat

BLANKS = ["", "na", "n/a", "#n/a", "nan", "null", "."]
CATEGORY_BLANKS = ("NA", "#N/A", ".")
_USUAL_BLANKS = ["", "NA", "."]
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "yes", "y", "true", "t"), 1.0) | dict.fromkeys(
    ("0", "0.0", "0,0", "no", "n", "false", "f"), 0.0
)
UNCALCULATED = "#UNCALCULATED!"
"""Stands for a formula that a workbook holds no value for."""
_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
_ERROR_REMEDY = "Mend the formula, or empty the cell. Then calculate and save the workbook in a spreadsheet program."
_CALCULATE_REMEDY = "Open the workbook in a spreadsheet program, calculate all its formulas, and save it."
_NOT_DATA_REMEDY = (
    ' In the `data` block, `blank "MARK"` names a mark for a blank, and `skip N` or `ends at gap` leaves out rows'
    " that are not data."
)
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%d-%B-%Y", "%d%B%Y", "%B %d, %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"), ("%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y")
_OTHER = {".": ",", ",": "."}
_GROUPED = r"^[+-]?[1-9][0-9]{{0,2}}([{0}][0-9]{{3}})+([{1}][0-9]+)?$"
_WHOLE = r"^(-?[0-9]+)[.,]0+$"
_IN_DOUBT = r"^[+-]?[1-9][0-9]{{0,2}}[{0}][0-9]{{3}}$"
_DECIMAL_REMEDY = 'Add `decimal "."` or `decimal ","` to the `data` block. The other mark then separates thousands.'


@dataclass(frozen=True)
class Cells:
    spec: ColumnSpec
    text: pl.Series
    place: Callable[[int], str]
    blank_codes: tuple[float, ...] = ()
    """Numbers that stand for a blank, however they are spelt."""
    keeps_points: bool = False
    """Whether the level 12.0 stays as it is, and does not become 12."""

    def with_blanks(self, marks: Sequence[str]) -> "Cells":
        """These cells, with the marks of a `blank` statement emptied. A declared level stays a level."""
        marks = [mark for mark in marks if mark not in (self.spec.levels or ())]
        if not marks:
            return self

        text = self.text.str.strip_chars()
        is_marked = text.is_in(marks)
        if self.spec.type not in ("number", "percent"):
            is_marked |= as_whole_numbers(text).is_in(marks)

        emptied = self.text.set(is_marked.fill_null(False), None)
        return replace(self, text=emptied, blank_codes=codes_in(marks))

    def distinct_if_few(self) -> "Cells":
        return replace(self, text=distinct_if_few(self.text))

    def refuse_where(self, bad: pl.Series, problem: str, remedy: str | Callable[[str], str]) -> None:
        if count := int(bad.sum()):
            row = int(bad.arg_true()[0])
            value = (self.text[row] or "").strip()
            reason = f"The same goes for {counted(count - 1, 'more cell')} in this column." * (count > 1)
            general = remedy if isinstance(remedy, str) else remedy("")
            raise refusal(
                Code.CELL,
                f"`{value[:60]}` {problem}",
                remedy if isinstance(remedy, str) else remedy(value),
                place=self.place(row),
                reason=reason,
                shows=Shown((self.spec.name,), f"this cell {problem}", reason, general),
            )


@dataclass(frozen=True)
class Notation:
    """The decimal mark, or None if the file does not show it, and whether the spec gave it."""

    mark: str | None
    declared: bool


def codes_in(marks: Sequence[str]) -> tuple[float, ...]:
    """Those of the marks that are numbers."""
    return tuple(pl.Series(marks, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls())


def infer_notation(columns: Iterable[Cells], points_seen: bool, default: str | None) -> Notation:
    """A mark is shown by a number in which it cannot be separating thousands."""
    shown = {"."} if points_seen else set()
    for cells in columns:
        if "." in shown:
            break
        text = _bare_number(cells.distinct_if_few())
        for mark, other in _OTHER.items():
            marked = text.filter(text.str.contains(f"[0-9][{mark}][0-9]"))
            if not marked.str.contains(_GROUPED.format(mark, other)).all():
                shown.add(mark)
    return Notation("." if "." in shown else "," if shown else default, declared=False)


def convert(cells: Cells, notation: Notation, *, is_key: bool, dates: str | None = None) -> pl.Series:
    """Where spellings repeat, each is converted once. A fault is then looked for again, to give its row."""
    text = cells.text
    if len(text) > SAMPLE:
        is_category, repeat = cells.spec.type == "category", spellings_repeat(text)
        if is_category and not repeat and not cells.spec.levels and _is_tidy(text, is_key):
            return text
        if repeat or (is_category and not is_key):
            spellings = text.unique().drop_nulls()
            with suppress(PrespecError):
                values = _convert(replace(cells, text=spellings), notation, is_key, dates)
                return text if is_category and values.equals(spellings) else values.gather(codes_among(text, spellings))
    return _convert(cells, notation, is_key, dates)


def _is_tidy(text: pl.Series, is_key: bool) -> bool:
    """Whether the bytes alone show that `_category` would change nothing and refuse nothing."""
    codes = np.frombuffer(joined(text), np.uint8)
    if codes.min(initial=255) <= ord("#") or codes.max(initial=0) > ord("~") or not text.str.len_bytes().min():
        return False
    has_marks = any((codes == ord(mark)).any() for mark in ".,+")
    if is_key:
        return not has_marks or not saved_as_floats(text).any()
    return not (has_marks or (codes - np.uint8(ord("A")) < 26).any())


def _convert(cells: Cells, notation: Notation, is_key: bool, dates: str | None) -> pl.Series:
    if cells.text.str.contains("#", literal=True).any():
        text = cells.text.str.strip_chars()
        cells.refuse_where(text == UNCALCULATED, "stands for a formula that was never calculated", _CALCULATE_REMEDY)
        cells.refuse_where(text.is_in(_ERRORS), "is a spreadsheet's error", _ERROR_REMEDY)
    match cells.spec.type:
        case "category":
            return _category(cells, is_key)
        case "flag":
            return _flag(cells, notation)
        case "date":
            return _date(cells, dates)
    return _number(cells, notation)


def needs_no_text(values: pl.Series, spec: ColumnSpec) -> bool:
    """Whether every cell of a column that was read straight as numbers is valid or null. If not, its text says why."""
    numbers = values.drop_nulls().to_numpy()
    if spec.type == "flag":
        return bool(((numbers == 0) | (numbers == 1)).all())
    low, high = map(float, spec.range or (f"-1e{MAX_EXPONENT}", f"1e{MAX_EXPONENT}"))
    return not len(numbers) or bool(low <= numbers.min() and numbers.max() <= high)


def plain_numbers(text: pl.Series) -> pl.Series:
    """Null for the usual spellings of a blank, and NaN for any other cell that is not plainly a number."""
    blank = text.is_in(_USUAL_BLANKS).fill_null(True)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > blank.sum():
        numbers = text.str.strip_chars_start(" \t").cast(pl.Float64, strict=False).fill_null(np.nan).set(blank, None)
    return numbers


def has_words(text: pl.Series) -> bool:
    """Whether some cell is neither a plain number nor a blank."""
    others = text.filter(plain_numbers(text).is_nan())
    return len(others) > 0 and not all_blank(others)


def as_whole_numbers(text: pl.Series) -> pl.Series:
    """12.0 becomes 12. A program writes the one for the other when a column of integers has passed through floats."""
    has_any = text.filter(text.str.ends_with("0")).str.contains(_WHOLE).any()
    return text.str.replace(_WHOLE, "${1}") if has_any else text


def all_blank(text: pl.Series) -> bool:
    return not _unless_blank(text.unique().str.strip_chars()).count()


def digits(cells: Cells, notation: Notation) -> pl.Series:
    """Each number as a plain decimal with a point."""
    text = _bare_number(cells)
    for mark, other in _OTHER.items():
        if text.str.contains(mark, literal=True).any():
            in_doubt = text.str.contains(_IN_DOUBT.format(mark))
            if notation.mark != mark and not notation.declared:
                cells.refuse_where(in_doubt, "could be a decimal or a number of thousands", _DECIMAL_REMEDY)
            if notation.mark == other:
                grouped = text.str.contains(_GROUPED.format(mark, other)).fill_null(False)
                cells.refuse_where(
                    text.str.contains(f"^[+-]?[0-9]*[{mark}][0-9][0-9eE+-]*$") & ~grouped,
                    f"has `{mark}` as its decimal mark, where the file has `{other}`",
                    "Use one decimal mark throughout the file.",
                )
                text = text.str.replace_all(mark, "", literal=True).zip_with(grouped, text)
    if notation.mark == ",":
        text = text.str.replace(",", ".", literal=True)
    if cells.blank_codes:
        is_code = text.cast(pl.Float64, strict=False).is_in(cells.blank_codes)
        text = text.set(is_code.fill_null(False), None)
    return text


def exact_decimals(cells: Cells, text: pl.Series) -> list[Decimal]:
    """The output of `digits` as exact numbers, with 0 for a blank."""
    problem, remedy = "is too long or too small for exact arithmetic", f"Round it to {MAX_DIGITS} digits or fewer."
    exponent = text.str.extract(r"[eE]([+-]?[0-9]+)$").cast(pl.Float64).abs()
    cells.refuse_where((text.str.len_bytes() > MAX_DIGITS + 8) | (exponent > MAX_EXPONENT + 30), problem, remedy)
    return [Decimal(cell) for cell in text.fill_null("0")]


def _unless_blank(text: pl.Series, blanks: list[str] = BLANKS) -> pl.Series:
    return text.set(text.str.to_lowercase().is_in(blanks).fill_null(False), None)


def _bare_number(cells: Cells) -> pl.Series:
    text = _unless_blank(cells.text.str.strip_chars()).str.replace_all("−", "-", literal=True)
    return text.str.replace(r"(\d)\s*%$", "${1}") if cells.spec.type == "percent" else text


def _number(cells: Cells, notation: Notation) -> pl.Series:
    text = digits(cells, notation)
    values = text.cast(pl.Float64, strict=False).fill_nan(None)
    cells.refuse_where(
        text.is_not_null() & values.is_null(),
        "is not a number",
        lambda value: (
            "Declare the column as `percent`, which reads 12.5% as 12.5."
            if value.endswith("%")
            else "Correct the cell, or leave it empty if the value is unknown." + _NOT_DATA_REMEDY
        ),
    )
    too_large = values.abs() > 10.0**MAX_EXPONENT
    cells.refuse_where(too_large, "is too large", f"Use a finite number of at most 1e{MAX_EXPONENT}.")
    if cells.spec.range:
        low, high = cells.spec.range
        problem = f"is outside the declared range [{low}, {high}]"
        cells.refuse_where(~values.is_between(float(low), float(high)), problem, "Correct the cell or the range.")
    return values


def _flag(cells: Cells, notation: Notation) -> pl.Series:
    """One of the words or, where the decimal mark is known, any plain number that is 0 or 1."""
    text = _unless_blank(cells.text.str.strip_chars())
    values = text.str.to_lowercase().replace_strict(FLAGS, default=None, return_dtype=pl.Float64)
    if notation.mark and values.null_count() > text.null_count():
        numbers = (text.str.replace_many(_OTHER) if notation.mark == "," else text).cast(pl.Float64, strict=False)
        values = values.fill_null(numbers.set(((numbers != 0) & (numbers != 1)).fill_null(False), None))
    remedy = "Use 0 or 1, yes or no, true or false, or leave the cell empty." + _NOT_DATA_REMEDY
    cells.refuse_where(text.is_not_null() & values.is_null(), "is not a flag", remedy)
    return values


def _date(cells: Cells, order: str | None) -> pl.Series:
    text = _unless_blank(cells.text.str.strip_chars()).str.replace(r"[ T]0?0:00(:00(\.0+)?)?Z?$", "")
    days = _parsed(text, _DATES, text.clear(len(text)).cast(pl.Float64))
    day_first, month_first = (_parsed(text, patterns, days) for patterns in (_DAY_FIRST, _MONTH_FIRST))
    if order is None:
        remedy = 'Add `dates "day first"` or `dates "month first"` to the `data` block, or write year-month-day.'
        cells.refuse_where(day_first != month_first, "could have the day or the month first", remedy)
    days = {"day first": day_first, "month first": month_first}.get(order or "", day_first.fill_null(month_first))
    problem = "is not a date" + (f" with the {order}" if order else "")
    remedy = "Write year-month-day with no time of day, as in 2019-04-03." + _NOT_DATA_REMEDY
    cells.refuse_where(text.is_not_null() & days.is_null(), problem, remedy)
    return days


def _parsed(text: pl.Series, patterns: tuple[str, ...], days: pl.Series) -> pl.Series:
    """Fill the gaps in `days`."""
    for pattern in patterns:
        if days.null_count() > text.null_count():
            parsed = text.str.to_date(pattern, strict=False)
            days = days.fill_null(
                parsed.cast(pl.Float64).set((~parsed.dt.year().is_between(1000, 9999)).fill_null(False), None)
            )
    return days


def _category(cells: Cells, is_key: bool) -> pl.Series:
    levels = cells.spec.levels
    text = cells.text.str.strip_chars()
    if text.str.len_bytes().sum() > text.str.len_chars().sum():
        text = text.str.normalize("NFC")
    blanks = [""] if is_key else ["", *(word for word in CATEGORY_BLANKS if word not in (levels or ()))]
    text = text.set(text.is_in(blanks).fill_null(False), None)
    cells.refuse_where(text.str.contains("\ufffd", literal=True), "is not valid UTF-8", ENCODING_REMEDY)
    if not cells.keeps_points:
        text = _without_points(cells, text)
    if levels:
        cells.refuse_where(
            ~text.is_in(levels),
            "is not a declared level",
            lambda value: did_you_mean(value, levels) or f"Use {listing(levels, last='or')}, or declare the level.",
        )
    elif not is_key:
        seen = text.unique(maintain_order=True).drop_nulls()
        looks = seen.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
        twins = seen.filter(~looks.str.replace_all(r"\p{C}|\.$", "").is_first_distinct())
        cells.refuse_where(
            text.is_in(twins.implode()),
            "differs from another level only by letter case, spaces or a final stop",
            'Spell each level one way. If they really differ, list the levels: `category in {"a", "A"}`.',
        )
        _require_one_spelling(cells, text, seen)
    return text


def _without_points(cells: Cells, text: pl.Series) -> pl.Series:
    """12.0 becomes 12, unless it is a declared level. Codes such as 250.0 and 250.00 must not become one."""
    changes = saved_as_floats(text) & ~text.is_in(cells.spec.levels or ()).fill_null(False)
    if not changes.any():
        return text

    plain = plain_ids(text).zip_with(changes, text)
    removed = (text.str.len_bytes().cast(pl.Int64) - plain.str.len_bytes()).filter(changes)
    if removed.n_unique() > 1:
        _require_one_spelling(cells, text, text.filter(changes).unique(maintain_order=True))
    return plain


def _require_one_spelling(cells: Cells, text: pl.Series, spellings: pl.Series) -> None:
    cells.refuse_where(
        text.is_in(spellings.filter(~as_whole_numbers(spellings).is_first_distinct()).implode()),
        "is the same whole number as another level, which is spelt differently",
        'Save the column as integers or as text. If they really differ, list the levels: `category in {"1.0", "1.00"}`.',
    )
