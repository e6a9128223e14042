"""How many rows, and how much weight, an analysis keeps and drops in its cohort and in each subgroup."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from prespec_compiler.diagnostics import Code, did_you_mean, listing, refusal
from prespec_compiler.plan import Analysis
from prespec_compiler.terms import Column
from prespec_runtime.arrays import Indices
from prespec_runtime.results.finding import Dropped
from prespec_runtime.tables.frame import MOST_NAMES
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
        return Dropped(self.keys, float(self.lost / (self.lost + self.mass)), self.unknown) if self.dropped else None


class Tally(NamedTuple):
    shares: dict[str | None, Share]
    absent: dict[tuple[str, str], str]
    """As `Frame.absent_levels` gives them."""

    def plus(self, other: "Tally", call: Analysis, place: str) -> "Tally":
        for level, share in other.shares.items():
            if (own := self.shares.setdefault(level, share)) is not share:
                own.add(share)
        _limit(call, len(self.shares) - 1, place)
        both = (key for key in self.absent if key in other.absent)
        return Tally(self.shares, {key: max(self.absent[key], other.absent[key], key=len) for key in both})

    def subgroups(self, call: Analysis, place: str) -> tuple[list[str], list[str]]:
        """Those that have weight, and a warning for each of the others."""
        levels = sorted((level for level in self.shares if level is not None), key=lambda one: self.shares[one].order)
        kept = [level for level in levels if self.shares[level].mass]
        for claim in call.claims:
            if claim.group is not None and claim.group not in kept:
                lack = "has no usable row of positive weight" if claim.group in levels else "no row of the cohort is in"
                raise refusal(
                    Code.UNKNOWN_NAME,
                    f'the claim `{claim.name}` is about the subgroup "{claim.group}", which {lack}',
                    did_you_mean(claim.group, kept, '"') or "The subgroups are " + listing(kept, '"') + ".",
                    place=place,
                )
        empty = (level for level in levels if not self.shares[level].mass)
        return kept, [
            f'The subgroup "{level}" has no usable row of positive weight, and so no result.' for level in empty
        ]


def divided(call: Analysis, selection: Selection) -> tuple[Members, dict[str | None, Share]]:
    members: Members = {None: slice(None)}
    shares: dict[str | None, Share] = {
        None: _share(selection, None, len(selection.rows), selection.mass, selection.dropped)
    }
    if call.by is None:
        return members, shares
    frame, kept = selection.frame, len(selection.rows)
    codes, values = frame.levels(Column(call.by), np.concatenate([selection.rows, selection.dropped]))
    _limit(call, len(values), frame.base.sheet.file)
    own = np.split(
        np.argsort(codes[:kept].astype(np.int16), kind="stable"),
        np.bincount(codes[:kept], minlength=len(values)).cumsum(),
    )
    for code, (level, value) in enumerate(zip(frame.spell(Column(call.by), values), values, strict=True)):
        mass = selection.mass * Fraction(float(selection.weights[own[code]].sum()))
        shares[level] = _share(selection, value, len(own[code]), mass, selection.dropped[codes[kept:] == code])
        members |= {level: own[code]} if len(own[code]) else {}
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
