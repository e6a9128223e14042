"""Find the periods of a panel, whose blocks are followed over time, from the columns that are known in advance."""

import re
from dataclasses import dataclass
from typing import cast

import numpy as np

from prespec_compiler.plan import Effect
from prespec_compiler.terms import Column, Term, show
from prespec_runtime.arrays import Indices
from prespec_runtime.effect.grouping import combinations
from prespec_runtime.planning import unknown_columns
from prespec_runtime.tables.selection import Factor, Selection

_FEWEST_ROWS = 3
"""In a block of two rows, an autocorrelation is no different from a correlation."""


@dataclass(frozen=True)
class Panel:
    """How the rows of a block stand to each other. A design that is not a panel has one too, without periods."""

    block: Factor
    within: tuple[Factor, ...]
    """The absorbed effects whose levels each lie inside one block."""
    candidates: tuple[str, ...]
    """The columns that may be the period."""
    period: Factor | None
    """The one candidate, if there is only one."""
    times: Indices | None
    """Each row's place in the order of the periods, if they have an order."""
    units: Factor
    """What is followed from period to period: the block itself, or something in it, such as a county in a state."""

    @staticmethod
    def of(call: Effect, selection: Selection, declared: Term | None) -> "Panel":
        """`declared` is the value of `planning period`."""
        block = selection.factor(Column(call.block))
        absorbed = [selection.factor(Column(name)) for name in call.absorb]
        within = tuple(factor for factor in absorbed if block.constant_within(factor))

        terms = [declared] if declared else _candidates(call, selection, block)
        candidates = tuple(map(show, terms))
        if len(terms) != 1:
            return Panel(block, within, candidates, None, None, block)

        period = selection.factor(terms[0])
        is_text = selection.frame.type_of(terms[0]) == "category"
        times = _in_natural_order(period) if is_text else period.codes
        return Panel(block, within, candidates, period, times, _units(selection, block, within, period))

    @property
    def is_panel(self) -> bool:
        """Whether errors may be serially correlated in a way that `planning correlation` cannot describe."""
        longest = np.bincount(self.block.codes).max()
        return bool(longest >= _FEWEST_ROWS and (self.within or self.candidates))

    @property
    def follows_units(self) -> bool:
        """Whether each unit has one row in a period. If not, each period is a new sample from the block."""
        return self.period is not None and tells_apart(self.units, self.period)

    @property
    def sharers(self) -> Factor:
        """The groups of rows that share a shock. Where the block's own level is absorbed, each period has its own."""
        return crossing(self.block, self.period) if self.within and self.period else self.block

    @property
    def shares_shocks(self) -> bool:
        """Whether several rows share a shock that no fixed effect removes."""
        sharers = self.sharers
        is_absorbed = any(sharers.constant_within(factor) for factor in self.within)
        return not is_absorbed and not tells_apart(sharers)


def crossing(*factors: Factor) -> Factor:
    """A level for each combination that occurs."""
    codes, count = combinations((factor.codes, len(factor.levels)) for factor in factors)
    return Factor(", ".join(factor.name for factor in factors), codes, np.arange(count))


def tells_apart(*factors: Factor) -> bool:
    """Whether no two rows have the same level of all these factors."""
    return len(crossing(*factors).levels) == len(factors[0].codes)


def _candidates(call: Effect, selection: Selection, block: Factor) -> list[Term]:
    """The columns that may be the period: those in the key, or else the absorbed ones, or else any other."""
    if tells_apart(block):
        return []

    frame = selection.frame
    longest = np.bincount(block.codes).max()

    def factor_of(name: str) -> Factor | None:
        """The column, if it is known, varies inside a block and has values that blocks share."""
        if unknown_columns(frame, [Column(name)]) or frame.series(Column(name)).gather(selection.rows).has_nulls():
            return None
        factor = selection.factor(Column(name))
        is_shared = not block.constant_within(factor) or frame.type_of(Column(name)) == "date"
        return factor if is_shared and not factor.constant_within(block) else None

    key = frame.base.call.key
    for names in (key if len(key) > 1 else (), call.absorb):
        if found := [name for name in names if factor_of(name)]:
            return [Column(name) for name in found]

    def looks_like_time(name: str) -> bool:
        is_date = frame.type_of(Column(name)) == "date"
        values = frame.series(Column(name)).gather(selection.rows)
        if not is_date and cast(int, values.approx_n_unique()) > 2 * longest:
            return False
        factor = factor_of(name)
        return factor is not None and (is_date or tells_apart(block, factor))

    others = sorted(frame.homes.keys() - set(frame.ancestors(call.outcome, call.treatment)))
    return [Column(name) for name in others if looks_like_time(name)]


def _in_natural_order(period: Factor) -> Indices | None:
    """Each row's rank, if the levels differ only in one number (`wave 9`) or in numbers led by a year (`2020Q3`)."""
    levels = [str(level) for level in period.levels]
    if all(re.fullmatch(r"-?\d+(\.\d+)?", level) for level in levels):
        numbers = [[float(level)] for level in levels]
    else:
        digits = [re.findall(r"\d+", level) for level in levels]
        patterns = {re.sub(r"\d+", "0", level) for level in levels}
        if len(patterns) > 1 or not all(len(own) == 1 or (own and len(own[0]) == 4) for own in digits):
            return None
        numbers = [[float(number) for number in own] for own in digits]

    ranks = np.argsort(sorted(range(len(levels)), key=numbers.__getitem__))
    return ranks[period.codes]


def _units(selection: Selection, block: Factor, within: tuple[Factor, ...], period: Factor) -> Factor:
    """The block, split by what stays with a unit over time: its absorbed effects, and the rest of its key."""
    if tells_apart(block, period):
        return block

    key = [selection.factor(Column(name)) for name in selection.frame.base.call.key]
    lasting = [
        factor
        for factor in (*within, *key)
        if not period.constant_within(factor) and not factor.constant_within(period)
    ]
    return crossing(block, *lasting)
