"""One pass over a table in pieces. Each piece is condensed where it is read, and what is left is condensed as it piles up."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import Code, listing, refusal
from prespec_compiler.plan import Effect
from prespec_compiler.terms import Column, show
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.effect.condensing import Cells, Store
from prespec_runtime.effect.drawing import Draw
from prespec_runtime.effect.grouping import member_of_each
from prespec_runtime.effect.points import ONE_WEIGHT, Points, common_origin, even_in_blocks, stacked, uneven
from prespec_runtime.effect.summary import Summary
from prespec_runtime.stream import Rows, Stream
from prespec_runtime.tables.partitioned import Partitioned

MOST_NUMBERS = 125_000_000
MOST_WATCHED_CELLS = 250_000
PILE = 2**23
"""This many numbers may wait to be condensed, or more in proportion to what is held."""
_MOST_WEIGHT = 2**64


class Piece(NamedTuple):
    """The weights sum to 1, where the raw ones summed to `mass`."""

    points: Points
    slots: Indices
    sums: Floats
    draw: Draw
    mass: Fraction


def summarise(call: Effect, stream: Stream) -> Summary:
    """The draw for the plot follows the rows' positions, so a pass that had them wrong is made again."""
    table = stream.cohort.base
    assert isinstance(table, Partitioned)
    was_counted = table.is_counted
    summary = _one_pass(call, stream)
    if table.starts_were_wrong and not was_counted:
        del summary
        return _one_pass(call, stream.anew())
    return summary


def _one_pass(call: Effect, stream: Stream) -> Summary:
    pile = None
    for piece in filter(None, stream.map(_condense, call)):
        pile = pile or _Pile(piece, stream.place)
        pile.add(piece)
    assert pile
    return pile.summary()


def _condense(call: Effect, rows: Rows) -> Piece | None:
    points = Points.of(call, rows.selection)
    if not (mass := rows.selection.mass):
        return None
    start = rows.selection.frame.base.start
    positions = start.rows + rows.selection.rows[points.weights > 0]
    points, store = points.with_weight(), Store(len(points.columns))
    cells = Cells(points)
    left = cells.condensed(store) if cells.shrinks else (points, 0 * cells.pool)
    return Piece(*left, store.sums, Draw.of(points, mass, start.files, positions), mass)


class _Pile:
    def __init__(self, first: Piece, place: str) -> None:
        self.layout, self.place, self.unit = first.points.layout, place, first.mass
        self.watched, self.store = self.layout.watched, Store(len(first.points.columns))
        nothing = np.zeros(0, np.intp)
        self.points, self.slots, self.draw = first.points.among(nothing), nothing, first.draw.among(nothing)
        self.waiting: list[Piece] = []

    def add(self, piece: Piece) -> None:
        size = sum(own.points.size + own.sums.size + own.draw.points.size for own in self.waiting)
        if self.waiting and size >= max(PILE, self.points.size // 2, self.store.sums.size // 4):
            self._condense()
        self.waiting.append(piece)

    def summary(self) -> Summary:
        self._condense()
        unwatched = tuple(show(term) for term in self.watched if term not in self.layout.watched)
        scatter = self.store.scatter(self.points, self.slots)
        return Summary.with_draw(self.points, scatter, *self.draw.weighted(), unwatched)

    def _condense(self) -> None:
        waiting, self.waiting = self.waiting, []
        if (mass := max(piece.mass for piece in waiting)) > _MOST_WEIGHT * self.unit:
            self.points, self.draw = _scaled(self.points, self.draw, self.unit / mass)
            self.store.sums *= float(self.unit / mass)
            self.unit = mass
        scaled = [_scaled(piece.points, piece.draw, piece.mass / self.unit) for piece in waiting]
        parts = [self.points, *(points for points, _ in scaled)]
        cells = self._cells(stacked(parts, self.layout, common_origin(parts)))
        held, *pools = np.split(cells.pool, np.cumsum([len(part.weights) for part in parts[:-1]]))
        cells.slots[held] = self.slots
        for piece, own in zip(waiting, pools, strict=True):
            self.store.provide(cells.slots, own := own[member_of_each(piece.slots, len(piece.sums))[1:]])
            self.store.sums[cells.slots[own]] += piece.sums[1:] * float(piece.mass / self.unit)
        self._require_room(cells)
        self.points, self.slots = cells.condensed(self.store)
        self.draw = Draw.joined([self.draw, *(draw for _, draw in scaled)], self.layout)

    def _cells(self, points: Points) -> Cells:
        """Without those watched categories, the finest first, that make too many."""
        self._require_even(points)
        if (cells := Cells(points)).cells <= MOST_WATCHED_CELLS or not self.layout.watched:
            return cells
        layout = self.layout._replace(watched=())
        most = max(MOST_WATCHED_CELLS, 2 * points.grouped(layout.cells)[1])
        for term in sorted(self.layout.watched, key=lambda term: len(points.keys[term].values)):
            if points.grouped([*layout.cells, term])[1] <= most:
                layout = layout._replace(watched=(*layout.watched, term))
        self.layout = layout._replace(watched=tuple(term for term in self.watched if term in layout.watched))
        return Cells(replace(points, layout=self.layout, keys={term: points.keys[term] for term in layout.cells}))

    def _require_even(self, points: Points) -> None:
        block, weights = Column(self.layout.call.block), points.block_weights
        if weights is not None and not (even := even_in_blocks(weights, points.keys[block], points.weights)).all():
            _, codes, levels = points.factor(block)
            own = weights[codes == (code := codes[even.argmin()])]
            reason = f"The block `{levels[code]}` has the weights {own.min():.15g} and {own.max():.15g}."
            raise refusal(Code.VALUE, uneven(self.layout.call), ONE_WEIGHT, place=self.place, reason=reason)

    def _require_room(self, cells: Cells) -> None:
        if cells.size > MOST_NUMBERS:
            names = listing([show(term) for term in self.layout._replace(watched=()).cells])
            raise refusal(
                Code.LIMIT,
                f"`{self.layout.call.name}` would keep more than {MOST_NUMBERS:,} numbers of a table in pieces",
                "Use fewer blocks, levels or controls, or put the rows in one file, which is read into memory.",
                place=self.place,
                reason=f"It keeps sums for each combination of {names}, and has met {cells.cells:,} so far.",
            )


def _scaled(points: Points, draw: Draw, factor: Fraction) -> tuple[Points, Draw]:
    """No weight rounds to zero, so that every cell keeps a mean."""

    def scaled(own: Points) -> Points:
        return replace(own, weights=np.maximum(own.weights * float(factor), np.finfo(float).tiny))

    return scaled(points), draw._replace(points=scaled(draw.points))
