"""How many rows, and how much weight, an analysis keeps and drops in its cohort and in each subgroup."""

from collections.abc import Container
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from prespec_compiler.diagnostics import Code, did_you_mean, listing, refusal
from prespec_compiler.plan import Analysis
from prespec_compiler.terms import CONDITIONS, Apply, Column, Constant, Term
from prespec_runtime.arrays import Indices
from prespec_runtime.results.finding import Dropped
from prespec_runtime.tables.frame import MOST_NAMES, Frame
from prespec_runtime.tables.selection import Selection, mass_of

MAX_SUBGROUPS = 500
Members = dict[str | None, Indices | slice]
"""The positions in a selection of all its rows, under None, and of each subgroup's."""


@dataclass
class Share:
    """`order` is the subgroup's value, by which the subgroups are sorted."""

    order: Any
    rows: int
    mass: Fraction
    dropped: int = 0
    keys: list[str] = field(default_factory=list)
    lost: Fraction = Fraction(0)
    unknown: int = 0

    def add(self, other: "Share") -> None:
        self.rows, self.mass, self.lost = self.rows + other.rows, self.mass + other.mass, self.lost + other.lost
        self.dropped, self.unknown = self.dropped + other.dropped, self.unknown + other.unknown
        self.keys = (self.keys + other.keys)[:MOST_NAMES]

    def dropped_rows(self) -> Dropped | None:
        if not self.dropped:
            return None
        share = self.lost / (self.lost + self.mass) if self.lost else 0
        return Dropped(self.keys, float(share), self.unknown)


class Tally(NamedTuple):
    shares: dict[str | None, Share]
    absent: dict[tuple[str, str], str]
    """As `Frame.absent_levels` gives them."""
    recognised: frozenset[str] = frozenset()
    """The subgroups that claims name, and that are values of the `by` column, though perhaps not in the cohort."""

    def plus(self, other: "Tally", call: Analysis, place: str) -> "Tally":
        for level, share in other.shares.items():
            own = self.shares.setdefault(level, share)
            if own is not share:
                own.add(share)
        _limit(call, len(self.shares) - 1, place)

        both = (key for key in self.absent if key in other.absent)
        absent = {key: max(self.absent[key], other.absent[key], key=len) for key in both}
        return Tally(self.shares, absent, self.recognised | other.recognised)

    @property
    def levels(self) -> list[str]:
        """The subgroups that have a row in the cohort, whether it is kept or dropped, in order."""
        levels = [level for level in self.shares if level is not None]
        return sorted(levels, key=lambda level: self.shares[level].order)

    @property
    def planned(self) -> int:
        """How many subgroups share the error rate: those that had weight before any row was dropped for a blank.

        So the shares do not depend on which outcomes are missing, nor on which subgroups turn out to be estimable.
        """
        shares = (self.shares[level] for level in self.levels)
        return sum(bool(share.mass or share.lost or share.unknown) for share in shares)

    @property
    def without_subgroup(self) -> int:
        """How many rows are kept although their `by` is blank. For an analysis that has subgroups."""
        return self.shares[None].rows - sum(self.shares[level].rows for level in self.levels)

    def empty_subgroups(self) -> dict[str, str]:
        """Why there is nothing to analyse, for each subgroup of the cohort or of a claim that has no weight."""
        reasons = {}
        for level in self.levels:
            share = self.shares[level]
            if not share.rows:
                reasons[level] = "Every row of it has a blank that is needed."
            elif not share.mass:
                reasons[level] = "It has no usable row of positive weight."

        for level in sorted(self.recognised - self.shares.keys()):
            reasons[level] = "No row of the cohort is in it."
        return reasons

    def subgroups(self, call: Analysis, place: str) -> tuple[list[str], list[str]]:
        """Those that have weight, and a note on each of the others. Refuses a claim about a subgroup that is unknown."""
        levels = self.levels
        for claim in call.claims:
            if claim.group is None or claim.group in levels or claim.group in self.recognised:
                continue
            raise refusal(
                Code.UNKNOWN_NAME,
                f'the claim `{claim.name}` is about the subgroup "{claim.group}", which no row of the cohort is in',
                did_you_mean(claim.group, levels, '"') or "The subgroups are " + listing(levels, '"') + ".",
                place=place,
            )

        kept = [level for level in levels if self.shares[level].mass]
        notes = [f'The subgroup "{level}" is not estimable. {why}' for level, why in self.empty_subgroups().items()]
        return kept, notes


def recognised_subgroups(call: Analysis, frame: Frame, present: Container[str | None]) -> frozenset[str]:
    """The subgroups of claims that are not `present` in the cohort, and yet are not misspelt.

    The spec spells such a subgroup elsewhere, or a row that the filters remove is in it.
    """
    claimed = frozenset(claim.group for claim in call.claims if claim.group is not None and claim.group not in present)
    if call.by is None or not claimed:
        return frozenset()

    by = Column(call.by)
    values = frame.series(by).drop_nulls().unique()
    return claimed & {*frame.spell(by, values), *declared_levels(frame, by)}


def declared_levels(frame: Frame, term: Term) -> set[str]:
    """The levels that the spec says a term can have: those declared, those of a flag, or the branches of an `if`."""
    if isinstance(term, Constant):
        return {term.value} if term.type == "category" else set()
    if isinstance(term, Apply) and term.op in CONDITIONS:
        return {"0", "1"}
    if isinstance(term, Apply):
        branches = term.args[1:] if term.op == "if" else ()
        return {level for branch in branches for level in declared_levels(frame, branch)}
    if term.name in frame.lets:
        return declared_levels(frame, frame.lets[term.name])
    if term.name in frame.homes:
        table, _ = frame.homes[term.name]
        spec = table.specs[term.name]
        return {"0", "1"} if spec.type == "flag" else set(spec.levels or ())
    return set()


def divided(call: Analysis, selection: Selection) -> tuple[Members, dict[str | None, Share]]:
    """The members and the share of the whole selection and of each subgroup. A row with a blank `by` is in no subgroup."""
    kept = len(selection.rows)
    members: Members = {None: slice(None)}
    shares: dict[str | None, Share] = {None: _share(selection, None, kept, selection.mass, selection.dropped)}
    if call.by is None:
        return members, shares

    frame = selection.frame
    codes, values = frame.levels(Column(call.by), np.concatenate([selection.rows, selection.dropped]))
    _limit(call, len(values), frame.base.sheet.file)

    # A blank has the code -1, so its rows sort first.
    in_order = np.argsort(codes[:kept].astype(np.int16), kind="stable")
    sizes = np.bincount(codes[:kept] + 1, minlength=len(values) + 1)
    by_code = np.split(in_order, sizes.cumsum())[1:]

    for code, level in enumerate(frame.spell(Column(call.by), values)):
        own = by_code[code]
        mass = selection.mass * Fraction(float(selection.weights[own].sum()))
        shares[level] = _share(selection, values[code], len(own), mass, selection.dropped[codes[kept:] == code])
        if len(own):
            members[level] = own
    return members, shares


def _share(selection: Selection, order: Any, rows: int, mass: Fraction, dropped: Indices) -> Share:
    if not len(dropped):
        return Share(order, rows, mass)
    frame = selection.frame
    weights = frame.value(frame.call.weights)
    unknown = weights.absent[dropped] | (weights.data[dropped] < 0)
    keys, lost = frame.base.row_names(dropped[:MOST_NAMES]), mass_of(weights.data[dropped[~unknown]])
    return Share(order, rows, mass, len(dropped), keys, lost, int(unknown.sum()))


def _limit(call: Analysis, subgroups: int, place: str) -> None:
    if subgroups > MAX_SUBGROUPS:
        message = f"`by {call.by}` makes {subgroups:,} subgroups, and the limit is {MAX_SUBGROUPS}"
        raise refusal(Code.LIMIT, message, "Make broader groups with `let`.", place=place)
