"""Carry out a `build_cohort` call: the first table's rows, with the joined columns and the `let`s beside them."""

import copy
import operator
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, Shown, counted, did_you_mean, refusal
from prespec_compiler.plan import BuildCohort, ColumnSpec
from prespec_compiler.terms import Apply, Column, Constant, Term, show, show_text, subterms
from prespec_runtime import exact
from prespec_runtime.arrays import Array, Floats, Indices, Mask
from prespec_runtime.checker.integers import Ints
from prespec_runtime.tables.cells import as_whole_numbers
from prespec_runtime.tables.evaluation import FIRST_FAULT, Evaluator, Value, as_rationals, to_floats
from prespec_runtime.tables.ids import ReadWithPoints, plain_id
from prespec_runtime.tables.ordering import matching_rows, sorted_levels
from prespec_runtime.tables.polynomials import polynomial
from prespec_runtime.tables.table import Table, gather, spelt
from prespec_runtime.tables.texts import spellings_repeat

MOST_NAMES = 1000
"""Results name this many dropped or unmatched rows, and count the rest."""
_MOST_HINTS = 20


class Frame(Evaluator):
    def __init__(self, call: BuildCohort, tables: Mapping[str, Table], expected: Iterable[ColumnSpec] = ()) -> None:
        """Those of the `expected` columns that no table has yet are blank."""
        self.call, self.base = call, tables[call.table]
        super().__init__(self.base.height, call.lets)
        self.homes: dict[str, tuple[Table, Indices | None]] = dict.fromkeys(self.base.values, (self.base, None))
        """Each stored column's table and, if that is joined, the row of it for each of ours, or -1."""
        self.groups = dict(self.base.groups)
        self.lookups: dict[str, tuple[Table, Indices]] = {}
        self._exact: dict[str, exact.Scaled | Array] = {}
        self._blanks: dict[str, Array | None] = {}
        self._added: dict[str, Floats] = {}
        self._joining: dict[str, pl.Series] = {}
        """Categories in which a word such as NA is no blank, because it is a key of the table that they join to."""
        self.absent = {spec.name: spec for spec in expected}
        for name in (name for name in call.joins if name in tables):
            self._join(tables[name])
        self.absent = {
            name: spec for name, spec in self.absent.items() if name not in self.homes and not self.groups.get(name)
        }
        for name in self.lets.keys() & self.homes.keys():
            message = f"`{name}` is a `let`, and also a column that a pattern matches"
            raise refusal(Code.HEADER, message, "Rename the `let`.", place=self.homes[name][0].sheet.file)

    def _join(self, table: Table) -> None:
        key = table.call.key
        for name in key:
            self._keep_as_levels(name, table.blank_like_keys(name))
        ours, theirs = [self.series(Column(name)) for name in key], [table.values[name] for name in key]
        rows = matching_rows(ours, theirs)
        if rows.min(initial=0) < 0:
            self._refuse_near_misses(table, ours, rows)
        self.lookups[table.call.name] = table, rows
        for name in sorted(table.values.keys() - set(key)):
            if name in self.homes:
                message = f"two tables in the cohort `{self.call.name}` have a column `{name}`"
                raise refusal(Code.HEADER, message, "Narrow the pattern that matches it.", place=table.sheet.file)
            self.homes[name] = table, rows
        self.groups |= table.groups

    def _keep_as_levels(self, name: str, words: list[str]) -> None:
        """Read these words as levels of the column, or of the one that it renames, unless its levels are declared."""
        while isinstance(renamed := self.lets.get(name), Column):
            name = renamed.name
        if not words or name not in self.homes:
            return

        table, rows = self.homes[name]
        spec = table.sources[name].spec
        if spec.type == "category" and not spec.levels and table.values[name].null_count():
            restored = gather(table.with_levels(name, words), rows)
            self._joining[name] = self.series(Column(name)).fill_null(restored)
            self._blanks.clear()
            self._derived.clear()

    def _refuse_near_misses(self, table: Table, ours: list[pl.Series], rows: Indices) -> None:
        """A key that is 12 in one file, and in the other has a spelling that is kept, such as 12.000."""
        key = table.call.key
        sides = ours, [table.values[name] for name in key]
        whole = [[as_whole_numbers(part) if part.dtype == pl.String else part for part in side] for side in sides]
        if all(map(operator.is_, chain(*sides), chain(*whole))):
            return
        distinct = np.flatnonzero(pl.DataFrame(dict(zip(key, whole[1], strict=True))).to_struct().is_first_distinct())
        near = matching_rows(whole[0], [part.gather(distinct) for part in whole[1]])
        for row in np.flatnonzero((rows < 0) & (near >= 0))[:1].tolist():
            spelling = ", ".join(
                self.spell(Column(name), part[row : row + 1])[0] for name, part in zip(key, ours, strict=True)
            )
            raise refusal(
                Code.KEY,
                f"the key `{spelling}` is `{table.row_names(distinct[near[[row]]])[0]}` in `{table.sheet.file}`",
                "Write whole numbers alike in both files and in declared levels, or declare the key a `number` in both.",
                place=self.base.sheet.file if key[0] in self.lets else self.place(key[0], row),
                reason="Keys are compared as text, so these rows would not be joined.",
            )

    def looked_up(self, name: str) -> Mask:
        """Which rows of a joined table some row of ours looks up."""
        table, rows = self.lookups[name]
        found = np.zeros(table.height + 1, bool)
        found[rows] = True
        return found[:-1]

    def with_numbers(self, columns: Mapping[str, Floats]) -> "Frame":
        """A copy with more columns, whose names are new. NaN is a blank."""
        twin = copy.copy(self)
        twin._added = self._added | dict(columns)
        twin._exact, twin._blanks = dict(self._exact), dict(self._blanks)
        twin._derived, twin.causes = dict(self._derived), dict(self.causes)
        return twin

    def series(self, term: Term) -> pl.Series:
        if not isinstance(term, Column) or term.name in self.lets:
            value = self.value(term)
            if value.data.dtype == object:
                series = pl.Series(value.data.tolist())
            else:
                # Rounded once, from the exact value, so that 0.1 + 0.2 and 0.3 are one level.
                series = pl.Series(to_floats(self.value(term, exact=True).data))
            return series.set(pl.Series(value.absent), None)
        if term.name in self._added:
            return pl.Series(self._added[term.name], nan_to_null=True)
        if term.name in self._joining:
            return self._joining[term.name]
        if term.name not in self.homes:
            return pl.Series(dtype=pl.String if self.absent[term.name].type == "category" else pl.Float64).clear(
                self.height
            )
        table, rows = self.homes[term.name]
        return gather(table.values[term.name], rows)

    def type_of(self, term: Term) -> str:
        """`category`, `date`, or a numeric type."""
        while True:
            match term:
                case Column(name) if name in self.lets:
                    term = self.lets[name]
                case Column(name) if name not in self._added:
                    return (self.absent.get(name) or self.homes[name][0].sources[name].spec).type
                case Constant(kind):
                    return kind
                case Apply("if" | "min" | "max", args):
                    term = args[-1]
                case _:
                    return "number"

    def stored(self, name: str, exact: bool) -> Value:
        series, state = self.series(Column(name)), self.state(Column(name))
        if series.dtype == pl.String:
            if not spellings_repeat(series):
                return Value(series.fill_null("").to_numpy(), state)
            codes, levels = sorted_levels(series)
            return Value(np.array([*levels, ""], object)[codes], state)
        if not exact:
            return Value(series.fill_null(0).to_numpy(), state)
        column = self._exactly(name)
        return Value(column if isinstance(column, np.ndarray) else column.rationals(), state)

    def state(self, term: Term, exact: bool = False) -> Array | None:
        if not isinstance(term, Column) or term.name in self.lets:
            return self.value(term, exact and not self._polynomial(term)).state
        if term.name not in self._blanks:
            series = self.series(term)
            blanks = self.flagged(series.is_null().to_numpy(), term, "blank") if series.null_count() else None
            self._blanks[term.name] = blanks
        return self._blanks[term.name]

    def float_is_faithful(self, name: str) -> bool:
        return isinstance(self._exactly(name), exact.Scaled)

    def scaled(self, term: Term, rows: Indices) -> exact.Scaled:
        if not self.ancestors(term):
            return exact.from_rationals(self.value(term, exact=True).data[:1]).among(0 * rows)
        if column := self._polynomial(term):
            return column.among(rows if len(column.integers) == self.height else 0 * rows).in_lowest_terms()
        return exact.from_rationals(self.value(term, exact=True).data[rows])

    def _polynomial(self, term: Term) -> exact.Scaled | None:
        columns: dict[str, exact.Scaled | None] = {}
        for name in self.ancestors(term):
            if name in self.lets:
                columns[name] = polynomial(self.lets[name], columns)
            else:
                stored = None if self.type_of(Column(name)) == "category" else self._exactly(name)
                columns[name] = stored if isinstance(stored, exact.Scaled) else None
        return polynomial(term, columns)

    def read_exactly(self, names: Iterable[str]) -> None:
        """Ahead of their use, so that a file is read once for many columns."""
        wanted = [name for name in names if name in self.homes and name not in self._exact]
        for table, rows in ((self.base, None), *self.lookups.values()):
            own = [name for name in wanted if self.homes[name][0] is table and table.specs[name].type != "category"]
            for name, column in table.exactly(own).items():
                if rows is not None:
                    column = column[rows] if isinstance(column, np.ndarray) else column.among(rows)
                self._exact[name] = column

    def _exactly(self, name: str) -> exact.Scaled | Array:
        if name in self.absent:
            return exact.Scaled(Ints(np.zeros(self.height, np.int64)), 1)
        if name in self._added:
            floats = np.nan_to_num(self._added[name])
            return exact.from_short_decimals(floats) or as_rationals(floats)
        self.read_exactly([name])
        return self._exact[name]

    def levels(self, term: Term, rows: Indices) -> tuple[Indices, pl.Series]:
        """A code for each of these rows, or -1 for a blank, and the sorted values that the codes stand for."""
        return sorted_levels(self.series(term).gather(rows))

    def spell(self, term: Term, values: pl.Series) -> list[str]:
        return spelt(values, self.type_of(term))

    @cached_property
    def passes_filters(self) -> Mask:
        """False where some filter is known to be false. Where one is blank, the analysis decides what happens."""
        passes = np.ones(self.height, bool)
        for condition in self.call.filters:
            value = self.value(condition)
            passes &= (value.data != 0) | value.absent
        return passes

    def spelt_out(self, terms: Iterable[Term]) -> list[Term]:
        """The terms, with each group replaced by its columns."""
        groups = ((self.groups.get(term.name) if isinstance(term, Column) else None, term) for term in terms)
        return list(
            dict.fromkeys(one for members, term in groups for one in (map(Column, members) if members else [term]))
        )

    def compares_plain_ids(self, comparison: Apply) -> bool:
        """They do if the spec spells a level with a point, unless it declares both spellings."""
        if isinstance(self.base.call, ReadWithPoints) or self.type_of(comparison.args[0]) != "category":
            return False

        specs = (self.homes[name][0].sources[name].spec for name in self.ancestors(comparison) if name in self.homes)
        declared = [spec.levels or () for spec in specs]
        if any(len(set(map(plain_id, levels))) < len(levels) for levels in declared):
            return False
        return any(plain_id(text) != text for text in chain(_texts(self._parts(comparison)), *declared))

    def _parts(self, *terms: Term) -> Iterator[Term]:
        """Every part of these terms, and of the `let`s behind them."""
        for term in (*terms, *(self.lets[name] for name in self.ancestors(*terms) if name in self.lets)):
            yield from subterms(term)

    def absent_levels(self, *terms: Term) -> dict[tuple[str, str], str]:
        """A warning for each column and text, where the text is compared with the column but never occurs in it."""
        warnings: dict[tuple[str, str], str] = {}
        for part in self._parts(*terms):
            if not (isinstance(part, Apply) and part.op in ("==", "!=", "among")):
                continue
            column = next((arg for arg in part.args if isinstance(arg, Column)), None)
            if column is None or not (texts := _texts(part.args)):
                continue

            as_compared = plain_id if self.compares_plain_ids(part) else str
            levels = set(map(as_compared, self.series(column).drop_nulls().unique()))
            for text in (text for text in texts if as_compared(text) not in levels):
                hint = did_you_mean(text, sorted(levels)[:1000], '"') if len(warnings) < _MOST_HINTS else ""
                warnings[column.name, text] = f"No row has {column.name} == {show_text(text)}. {hint}".strip()
        return warnings

    # Errors that name the row.

    def require(self, holds: Mask, rows: Indices, terms: list[Term], message: str, remedy: str) -> None:
        if not holds.all():
            bad = rows[~holds]
            raise self._fault_at(Code.VALUE, bad, terms, message, remedy)

    def require_present(self, states: Array | None, rows: Indices, role: str) -> None:
        """Refuse the first blank or fault among these rows, whose values `role` needs."""
        if states is not None and states.any():
            state = int(states[states.astype(bool).argmax()])
            raise self._absence(state, rows[states == state], role)

    def _absence(self, state: int, rows: Indices, role: str) -> PrespecError:
        term, problem = self.causes[state]
        if state >= FIRST_FAULT:
            remedy = (
                "Correct the data, leave the row out with a `where` line of its own, or guard the expression with `if`."
            )
            return self._fault_at(Code.ARITHMETIC, rows, [term], f"{problem} in `{show(term)}`, for `{role}`", remedy)
        remedy = "Fill in the value, or put `missing drop` in the cohort to leave such rows out"
        remedy += ", or keep them with `missing benchmark in [LOW, HIGH]`." if role == "benchmark" else "."
        if role.startswith("restrict "):
            remedy = "Fill in the value, or end the restriction with `where known(...)`."
        return self._fault_at(Code.BLANK, rows, [term], f"`{show(term)}` is blank, and `{role}` needs it", remedy)

    def _fault_at(self, code: Code, rows: Indices, terms: list[Term], message: str, remedy: str) -> PrespecError:
        row = int(rows[0])
        names = [name for name in self.ancestors(*terms) if name not in self.lets]
        cells = [(name, self.series(Column(name))[row : row + 1]) for name in names[:6]]
        values = {name: self.spell(Column(name), cell)[0] for name, cell in cells if not cell.null_count()}
        which = f"This is the row `{self.base.row_names(rows[:1])[0]}`"
        where = ", where " * bool(values) + ", ".join(f"`{name}` is {value}" for name, value in values.items())
        others = f". The same goes for {counted(len(rows) - 1, 'more row')}." if len(rows) > 1 else "."
        place = self.place(names[0], row) if names else self.base.sheet.file
        shows = Shown(tuple(values), message, which + others, remedy)
        return refusal(code, message, remedy, place=place, reason=which + where + others, shows=shows)

    def place(self, name: str, row: int) -> str:
        if name in self._added:
            return f"the column `{name}`"
        if name in self.absent:
            return f"the column `{name}`, which no file has yet"
        table, rows = self.homes[name]
        if rows is not None and rows[row] < 0:
            return f"{table.sheet.file}, which has no row to join to {self.place(table.call.key[0], row)}"
        return table.place(name, row if rows is None else int(rows[row]))


def _texts(terms: Iterable[Term]) -> list[str]:
    return [term.value for term in terms if isinstance(term, Constant) and term.type == "category"]
