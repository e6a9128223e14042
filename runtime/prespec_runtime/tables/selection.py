"""The rows that one analysis uses: those that pass the filters and have every value that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.terms import Term, show
from prespec_runtime.arrays import Array, Floats, Indices, Mask
from prespec_runtime.results import Dropped
from prespec_runtime.tables.evaluation import FIRST_FAULT
from prespec_runtime.tables.frame import MOST_NAMES, Frame

LARGEST, SMALLEST = 1e50, 1e-50
"""The range in which fourth powers and their sums stay well inside floating point."""


class Need(NamedTuple):
    """A value that an analysis needs, on every row or only `where` it says. `role` is the statement's word."""

    role: str
    term: Term
    where: Mask | None = None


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

    def numbers(self, term: Term, where: Mask | None = None) -> Floats:
        """The term on the selected rows, and 0 outside `where`."""
        values: Floats = self.frame.value(term).data[self.rows if len(self.rows) < self.frame.height else slice(None)]
        if where is not None:
            values = np.where(where, values, 0.0)
        if (size := max(values.max(), -values.min())) > LARGEST or 0 < size < SMALLEST:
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

    def describe_dropped(self, dropped: Indices, kept: Indices) -> Dropped | None:
        if not len(dropped):
            return None
        weights = self.frame.value(self.frame.call.weights)
        unknown = (weights.absent | (weights.data < 0))[dropped]
        scale = weights.data[np.concatenate([kept, dropped])].max()
        lost = (weights.data[dropped[~unknown]] / scale).sum()
        share = lost / (lost + (weights.data[kept] / scale).sum())
        return Dropped(self.frame.base.row_names(dropped[:MOST_NAMES]), float(share), int(unknown.sum()))


def select(frame: Frame, needs: Sequence[Need], *, exact: bool = False) -> Selection:
    call = frame.call
    needs = [*(Need("where", condition) for condition in call.filters), Need("weights", call.weights), *needs]
    states = []
    for need in needs:
        if (state := frame.state(need.term, exact and need.role != "where")) is not None:
            states.append((need.role, state * (frame.passes_filters & (True if need.where is None else need.where))))
    blank = np.zeros(frame.height, bool)
    if call.drop_missing:
        for _, state in states:
            blank |= (state > 0) & (state < FIRST_FAULT)
    for role, state in states:
        frame.require_present(state * ~blank, np.arange(frame.height), role)
    rows = np.flatnonzero(frame.passes_filters & ~blank)
    if not len(rows):
        cause = "every row has a blank that is needed" if blank.any() else "no row passes its filters"
        remedy = " ".join(frame.absent_levels(*call.filters)) or "Check the `where` lines, the keys and the data."
        raise refusal(Code.NO_ROWS, f"the cohort `{call.name}` is empty: {cause}", remedy, place=frame.base.sheet.file)
    weights = frame.value(call.weights).data[rows]
    signs = frame.scaled(call.weights, rows).integers.array if exact else weights
    frame.require(
        signs >= 0, rows, [call.weights], f"the weight `{show(call.weights)}` is negative", "Use weights of 0 or more."
    )
    weights = np.maximum(weights, 0) * (signs > 0)
    if not weights.any():
        message, remedy = f"every weight `{show(call.weights)}` is zero", "Give at least one row a positive weight."
        raise refusal(Code.VALUE, message, remedy, place=frame.base.sheet.file)
    weights /= weights.max()
    return Selection(frame, rows, weights / weights.sum(), np.flatnonzero(blank))
