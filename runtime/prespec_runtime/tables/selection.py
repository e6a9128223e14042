"""The rows that one analysis uses: those that pass the filters and have every value that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import Code, PrespecError, Shown, refusal
from prespec_compiler.plan import BuildCohort
from prespec_compiler.terms import Term, number, show
from prespec_runtime.arrays import Array, Floats, Indices, Mask
from prespec_runtime.tables.evaluation import FIRST_FAULT
from prespec_runtime.tables.frame import Frame

LARGEST, SMALLEST = 1e50, 1e-50
"""The range in which fourth powers and their sums stay well inside floating point."""


class Need(NamedTuple):
    """A value that an analysis needs, on every row or only `where` it says. `role` is the statement's word."""

    role: str
    term: Term
    where: Mask | None = None
    drops: bool = True
    """Whether `missing drop` leaves out a row on which it is blank. If not, the row is kept with its blank."""


class Factor(NamedTuple):
    """A code for each row, and the name of each code."""

    name: str
    codes: Indices
    levels: Array

    def among(self, rows: Indices | slice) -> "Factor":
        """On these rows, with only the levels that they have."""
        present = np.bincount(codes := self.codes[rows], minlength=len(self.levels)) > 0
        return Factor(self.name, codes if present.all() else (present.cumsum() - 1)[codes], self.levels[present])

    def constant_within(self, other: "Factor") -> bool:
        return bool((self.of_each(other)[other.codes] == self.codes).all())

    def of_each(self, other: "Factor") -> Indices:
        """For each level of the other, the least code that this factor has on its rows."""
        codes = np.full(len(other.levels), len(self.levels))
        np.minimum.at(codes, other.codes, self.codes)
        return codes


@dataclass(frozen=True)
class Selection:
    frame: Frame
    rows: Indices
    weights: Floats
    """Scaled to sum to 1."""
    dropped: Indices
    mass: Fraction
    """What the weights summed to."""

    def among(self, values: Array) -> Array:
        """Of a value for each of the frame's rows, those of the selected ones."""
        return values[self.rows] if len(self.rows) < self.frame.height else values

    def numbers(self, term: Term, where: Mask | None = None) -> Floats:
        """The term on the selected rows, and 0 outside `where`."""
        values: Floats = self.among(self.frame.value(term).data)
        if where is not None:
            values = np.where(where, values, 0.0)
        if (size := max(values.max(initial=0), -values.min(initial=0))) > LARGEST or 0 < size < SMALLEST:
            message = f"`{show(term)}` is too {'large' if size > 1 else 'small'} to analyse"
            self.require(
                np.abs(values) < size, [term], message, f"Use units in which it is between {SMALLEST} and {LARGEST}."
            )
        return values

    def factor(self, term: Term) -> "Factor":
        codes, values = self.frame.levels(term, self.rows)
        return Factor(show(term), codes, np.array(self.frame.spell(term, values), dtype=object))

    def require(self, holds: Mask, terms: list[Term], message: str, remedy: str) -> None:
        self.frame.require(holds, self.rows, terms, message, remedy)


def select(frame: Frame, needs: Sequence[Need], *, exact: bool = False) -> Selection:
    selection = select_any(frame, needs, exact=exact)
    if not selection.mass:
        hints = frame.absent_levels(*frame.call.filters)
        raise nothing_left(frame.call, len(selection.rows), len(selection.dropped), hints, frame.base.sheet.file)
    return selection


def nothing_left(
    call: BuildCohort, rows: int, dropped: int, absent: Mapping[tuple[str, str], str], place: str
) -> PrespecError:
    """`absent` is as `Frame.absent_levels` gives it."""
    if rows:
        message, remedy = f"every weight `{show(call.weights)}` is zero", "Give at least one row a positive weight."
        return refusal(Code.VALUE, message, remedy, place=place)
    cause = "every row has a blank that is needed" if dropped else "no row passes its filters"
    message, remedy = f"the cohort `{call.name}` is empty: {cause}", "Check the `where` lines, the keys and the data."
    shows = Shown(tuple(column for column, _ in absent), message, "", remedy)
    return refusal(Code.NO_ROWS, message, " ".join(absent.values()) or remedy, place=place, shows=shows)


def mass_of(weights: Floats) -> Fraction:
    """The sum of weights that are not negative, however large they are."""
    return (
        Fraction(top) * Fraction(float((weights / top).sum()))
        if (top := float(weights.max(initial=0)))
        else Fraction(0)
    )


def select_any(frame: Frame, needs: Sequence[Need], *, exact: bool = False) -> Selection:
    """A piece of a cohort may have no row left, or none with a weight."""
    call = frame.call
    needs = [*(Need("where", condition) for condition in call.filters), Need("weights", call.weights), *needs]
    states = []
    for need in needs:
        state = frame.state(need.term, exact and need.role != "where")
        if state is None:
            continue
        matters = frame.passes_filters if need.where is None else frame.passes_filters & need.where
        if call.drop_missing and not need.drops:
            matters = matters & (state >= FIRST_FAULT)
        states.append((need.role, state * matters))

    rows = every = _counting(frame.height)
    dropped = every[:0]
    if states or call.filters:
        blank = np.zeros(frame.height, bool)
        for _, state in states if call.drop_missing else ():
            blank |= (state > 0) & (state < FIRST_FAULT)
        for role, state in states:
            frame.require_present(state * ~blank, every, role)
        rows, dropped = np.flatnonzero(frame.passes_filters & ~blank), np.flatnonzero(blank)
    if not len(rows) or call.weights == number(1):
        return Selection(frame, rows, np.full(len(rows), 1 / max(1, len(rows))), dropped, Fraction(len(rows)))
    weights = frame.value(call.weights).data[rows]
    signs = frame.scaled(call.weights, rows).integers.array if exact else weights
    frame.require(
        signs >= 0, rows, [call.weights], f"the weight `{show(call.weights)}` is negative", "Use weights of 0 or more."
    )
    weights = np.maximum(weights, 0) * (signs > 0)
    if mass := mass_of(weights):
        weights /= weights.max()
        weights /= weights.sum()
    return Selection(frame, rows, weights, dropped, mass)


@lru_cache(maxsize=1)
def _counting(rows: int) -> Indices:
    """Most pieces of a table have the same height."""
    numbers = np.arange(rows)
    numbers.flags.writeable = False
    return numbers
