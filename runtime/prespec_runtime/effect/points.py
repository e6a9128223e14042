"""The columns that an `effect` analysis reads, apart from any frame. A point is a row, or the mean of several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import MAX_FOLDS, Effect
from prespec_compiler.terms import Column, Term, show
from prespec_runtime.arrays import Floats, Indices, Mask
from prespec_runtime.effect.grouping import combinations
from prespec_runtime.effect.sample import Sample
from prespec_runtime.effect.scatter import Scatter
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Factor, Selection
from prespec_runtime.tables.table import spelt

ONE_WEIGHT = "Give each block one weight. Weights for single rows belong in the cohort."


class Key(NamedTuple):
    """A factor whose levels are still values, so that those of two pieces can be put in order. A blank is −1."""

    codes: Indices
    values: pl.Series
    type: str


class Layout(NamedTuple):
    """`watched` are the other categories that may be environments that were left out."""

    call: Effect
    numbers: tuple[Term, ...]
    categories: tuple[Term, ...]
    watched: tuple[Term, ...]

    @staticmethod
    def of(call: Effect, frame: Frame, *, watching: bool) -> "Layout":
        controls = frame.spelt_out(call.controls)
        categories = tuple(term for term in controls if frame.type_of(term) == "category")
        skipped = {call.block, call.by, *call.absorb, *map(show, categories)}
        if len(frame.base.call.key) == 1:
            skipped |= set(frame.base.call.key)
        others = _columns(sorted({*frame.homes, *frame.lets} - skipped)) if watching and call.drift == "none" else []
        watched = tuple(
            term for term in others if frame.type_of(term) == "category" and _may_be_environment(term, call, frame)
        )
        return Layout(call, tuple(term for term in controls if term not in categories), categories, watched)

    @property
    def pools(self) -> list[Term]:
        return _columns([self.call.block, self.call.environment, self.call.by])

    @property
    def cells(self) -> list[Term]:
        others = [*_columns([self.call.folds, *self.call.absorb]), *self.categories, *self.watched]
        return list(dict.fromkeys([*self.pools, *others]))


@dataclass(frozen=True)
class Points:
    layout: Layout
    columns: list[Floats]
    """The numeric controls, the treatment and the outcome, each less its `origin`."""
    origin: Floats
    weights: Floats
    keys: dict[Term, Key]
    block_weights: Floats | None

    @staticmethod
    def of(call: Effect, selection: Selection, *, watching: bool = True) -> "Points":
        frame = selection.frame
        layout = Layout.of(call, frame, watching=watching)
        outcome, treatment, *numbers = map(selection.numbers, (call.outcome, call.treatment, *layout.numbers))
        keys = {term: Key(*frame.levels(term, selection.rows), frame.type_of(term)) for term in layout.cells}
        weights = _block_weights(call, selection, keys[Column(call.block)])
        columns = [*numbers, treatment, outcome]
        return Points(layout, columns, np.zeros(len(columns)), selection.weights, keys, weights)

    def among(self, rows: Indices, columns: list[Floats] | None = None) -> "Points":
        return replace(
            self,
            columns=[column.take(rows) for column in self.columns] if columns is None else columns,
            weights=self.weights[rows],
            keys={term: key._replace(codes=key.codes[rows]) for term, key in self.keys.items()},
            block_weights=None if self.block_weights is None else self.block_weights[rows],
        )

    def with_weight(self) -> "Points":
        return self if self.weights.all() else self.among(np.flatnonzero(self.weights))

    @property
    def size(self) -> int:
        """How many numbers are held."""
        return len(self.weights) * (len(self.columns) + len(self.keys) + 2)

    def grouped(self, terms: Iterable[Term]) -> tuple[Indices, int]:
        return grouped(self.keys[term] for term in terms)

    def factor(self, term: Term) -> Factor:
        """A blank is a level of its own."""
        codes, values, kind = self.keys[term]
        levels = np.array(spelt(values, kind), dtype=object)
        return Factor(show(term), *((codes + 1, np.append("", levels)) if codes.min() < 0 else (codes, levels)))

    def sample(self, scatter: Scatter | None = None) -> Sample:
        call, (*numbers, treatment, outcome) = self.layout.call, self.columns
        factors = {term: self.factor(term) for term in self.layout._replace(watched=()).cells}
        fold = factors[Column(call.folds)] if isinstance(call.folds, str) else None
        if fold and len(fold.levels) > MAX_FOLDS:
            message = f"`folds by {call.folds}` makes more than {MAX_FOLDS:,} folds"
            raise refusal(Code.LIMIT, message, "Use a coarser column.")
        return Sample(
            outcome=outcome,
            treatment=treatment,
            numbers=dict(zip(map(show, self.layout.numbers), numbers, strict=True)),
            rows=np.arange(len(self.weights)),
            weights=self.weights,
            block=factors[Column(call.block)],
            categories=tuple(factors[term] for term in self.layout.categories),
            absorbed=tuple(factors[Column(name)] for name in call.absorb),
            drift=call.drift,
            environment=factors[Column(call.environment)] if call.environment else None,
            fold=fold,
            scatter=scatter,
        )


def grouped(keys: Iterable[Key]) -> tuple[Indices, int]:
    return combinations((key.codes + 1, len(key.values) + 1) for key in keys)


def common_origin(parts: Sequence[Points]) -> Floats:
    """For each column, the number in its range that is nearest to zero.

    Taking it away removes an offset but makes no value larger, so that one subgroup never costs another its digits.
    """
    parts = [part for part in parts if len(part.weights)]
    least = np.min([np.add(part.origin, [own.min() for own in part.columns]) for part in parts], axis=0)
    greatest = np.max([np.add(part.origin, [own.max() for own in part.columns]) for part in parts], axis=0)
    origin: Floats = np.clip(0, least, greatest)
    return origin


def stacked_key(keys: Sequence[Key]) -> Key:
    everything = pl.concat([key.values.rename("") for key in keys if len(key.values)] or [keys[0].values])
    values = everything.unique().sort()
    places = everything.replace_strict(values, np.arange(len(values)), return_dtype=pl.Int64).to_numpy()
    own = np.split(places.astype(np.intp), np.cumsum([len(key.values) for key in keys]))
    codes = [np.append(new, -1)[key.codes] for key, new in zip(keys, own, strict=False)]
    return Key(np.concatenate(codes), values, keys[0].type)


def stacked(parts: Sequence[Points], layout: Layout, origin: Floats) -> Points:
    """The parts give up their columns one by one, so that little is held twice."""
    ends, columns = np.cumsum([len(part.weights) for part in parts]), []
    for at in range(len(origin)):
        columns.append(np.empty(ends[-1]))
        for part, target in zip(parts, np.split(columns[-1], ends[:-1]), strict=True):
            np.add(part.columns.pop(0), part.origin[at] - origin[at], out=target)
    keys = {term: stacked_key([part.keys[term] for part in parts]) for term in layout.cells}
    block_weights = [part.block_weights for part in parts if part.block_weights is not None]
    weights = np.concatenate([part.weights for part in parts])
    return Points(layout, columns, origin, weights, keys, np.concatenate(block_weights) if block_weights else None)


def even_in_blocks(block_weights: Floats, block: Key, weights: Floats) -> Mask:
    greatest = np.zeros(len(block.values))
    np.maximum.at(greatest, block.codes, block_weights * (weights > 0))
    even: Mask = (block_weights >= greatest[block.codes] * (1 - 1e-12)) | (weights == 0)
    return even


def uneven(call: Effect) -> str:
    assert call.block_weights
    return f"`block_weights {show(call.block_weights)}` varies inside a block of `{call.block}`"


def _may_be_environment(column: Term, call: Effect, frame: Frame) -> bool:
    """Whether the column is frozen, and neither the treatment nor the outcome shares a source with it.

    Any other column may be an effect of the treatment, or the treatment itself. Adjusting for it would bias the slope.
    """
    own, own_keys = _sources(frame, column)
    analysed, analysed_keys = _sources(frame, call.treatment, call.outcome)
    frozen = all(name in frame.homes and frame.homes[name][0].sources[name].spec.frozen for name in own | own_keys)
    # Two columns that are merely looked up by the same key, as a state's law and its region are, have no common source.
    return frozen and not (own & analysed or own & analysed_keys or own_keys & analysed)


def _sources(frame: Frame, *terms: Term) -> tuple[set[str], set[str]]:
    """The stored columns whose values enter these terms, and those that choose their rows in joined tables."""
    values = {name for name in frame.ancestors(*terms) if name not in frame.lets}
    tables = [frame.homes[name][0] for name in values if name in frame.homes]
    keys = {key for table in tables if table is not frame.base for key in table.call.key}
    return values, set[str]().union(*_sources(frame, *map(Column, keys))) if keys else set()


def _block_weights(call: Effect, selection: Selection, block: Key) -> Floats | None:
    if (term := call.block_weights) is None:
        return None
    weights = selection.numbers(term)
    selection.require(weights >= 0, [term], f"the block weight `{show(term)}` is negative", "Use weights of 0 or more.")
    even = even_in_blocks(weights, block, selection.weights)
    selection.require(even, [term, Column(call.block)], uneven(call), ONE_WEIGHT)
    return weights


def _columns(names: Iterable[object]) -> list[Term]:
    return [Column(name) for name in names if isinstance(name, str)]
