"""From a `measure` call and one piece of its rows to arrays."""

from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import Measure
from prespec_compiler.terms import LABEL, Column, Term, show
from prespec_runtime.arrays import Array, Floats, Indices
from prespec_runtime.measure.audit import declared_probabilities
from prespec_runtime.measure.corpus import CHUNK, Corpus
from prespec_runtime.measure.questions import Question, answers, merged
from prespec_runtime.stream import Rows
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Factor, Need

MAX_COLUMNS = 300
_CELLS_AT_ONCE = 2**22


def needs(call: Measure, frame: Frame) -> list[Need]:
    return [
        Need("machine", call.machine),
        *(Need("estimate", term) for term in terms_of(call, frame) if term != LABEL),
        *([Need("audit", call.probability)] if call.probability else []),
        *([Need("cluster", Column(call.cluster))] if call.cluster else []),
    ]


def terms_of(call: Measure, frame: Frame) -> list[Term]:
    return [*frame.spelt_out(call.controls), *filter(None, [call.regressor]), call.outcome]


class Regressor(NamedTuple):
    """A column of the corpus: a number, or the indicator of one level of a category."""

    term: Term
    level: str | None = None

    @property
    def name(self) -> str:
        return show(self.term) + ("" if self.level is None else f" == {self.level}")


class Layout(NamedTuple):
    """How any piece turns its rows of one subgroup into rows of that subgroup's corpus."""

    level: str | None
    columns: list[Regressor]
    centres: Floats
    mass: Fraction
    clusters: Indices
    """The subgroup's, by their places among all the clusters."""
    weightless_too: bool = False


class Asked(NamedTuple):
    """What one pass asks. `chance` is that of `audit random`, and `clusters` are all the clusters' values in order."""

    call: Measure
    chance: float
    clusters: pl.Series
    questions: list[tuple[Layout, list[Question]]]


def replies(asked: Asked, rows: Rows) -> list[list[Any]]:
    """For each layout, the answers of this piece; none if it has no such row."""
    inputs = Inputs(asked.call, rows)
    return inputs.replies(asked, inputs.chances(asked.chance))


class Inputs:
    def __init__(self, call: Measure, rows: Rows) -> None:
        self.call, self.selection, self.members = call, rows.selection, rows.members
        self.terms = terms_of(call, self.selection.frame)
        self._numbers: dict[Term, Floats] = {}

    @cached_property
    def factors(self) -> dict[Term, Factor]:
        kinds = {term: self.selection.frame.type_of(term) for term in self.terms if term != LABEL}
        return {term: self.selection.factor(term) for term, kind in kinds.items() if kind == "category"}

    @cached_property
    def cluster(self) -> tuple[Indices, pl.Series]:
        """Each row's code, and the values that the codes stand for."""
        return self.selection.frame.levels(Column(str(self.call.cluster)), self.selection.rows)

    def numbers(self, term: Term) -> Floats:
        """For `LABEL`, the model's labels."""
        if term not in self._numbers:
            self._numbers[term] = self.selection.numbers(self.call.machine if term == LABEL else term)
        return self._numbers[term]

    def chances(self, otherwise: float) -> Floats:
        if self.call.probability:
            return declared_probabilities(self.call, self.selection)
        return np.broadcast_to(otherwise, len(self.selection.rows))

    def values(self, at: Indices) -> dict[str | int, Array]:
        """For these rows: each term by its position, and the subgroup's `level`."""
        frame, found = self.selection.frame, dict[str | int, Array]()
        for position, term in enumerate(self.terms):
            factor = self.factors.get(term)
            found[position] = factor.levels[factor.codes[at]] if factor else self.numbers(term)[at]
        if by := self.call.by:
            codes, levels = frame.levels(Column(by), self.selection.rows[at])
            # A blank has the code −1.
            found["level"] = np.array([*frame.spell(Column(by), levels), None], object)[codes]
        return found

    def weighty(self, level: str | None) -> Indices | slice:
        """The subgroup's rows, less those that weigh nothing."""
        members, weights = self.members.get(level, slice(0)), self.selection.weights
        return members if weights[members].all() else np.arange(len(weights))[members][weights[members] > 0]

    def present(self, rows: Indices | slice) -> list[Regressor]:
        """Every number, and every level that these rows have."""
        levels = {term: factor.among(rows).levels for term, factor in self.factors.items()}
        columns = [Regressor(term, level) for term in self.terms for level in levels.get(term, [None])]
        require_few(len(columns) - len(levels))
        return columns

    def batches(self, rows: Indices | slice, columns: int) -> list[Indices | slice]:
        """These rows in runs. One column of a piece can become hundreds of indicators, too many to hold for all of it."""
        step = max(CHUNK, _CELLS_AT_ONCE // columns)
        if isinstance(rows, slice):
            span = range(len(self.selection.rows))[rows]
            return [slice(at, min(at + step, span.stop)) for at in span[::step]]
        return [rows[at : at + step] for at in range(0, len(rows), step)]

    def corpus(self, columns: list[Regressor], rows: Indices | slice, mass: Fraction, chance: Floats) -> Corpus:
        """Without human labels or clusters. The weights are shares of `mass`."""
        values = [
            self.numbers(term)[rows]
            if level is None
            else (self.factors[term].levels == level).astype(np.float64)[self.factors[term].codes[rows]]
            for term, level in columns
        ]
        weights, label, none = self.selection.weights[rows], columns.index(Regressor(LABEL)), np.empty(0, np.intp)
        if (own := self.selection.mass) and own != mass:
            weights = shares_of(weights, mass / own)
        return Corpus(values, [], label, none, np.empty(0), chance[rows], weights, self.call.logistic)

    def replies(self, asked: Asked, chance: Floats) -> list[list[Any]]:
        places = asked.clusters.search_sorted(self.cluster[1]).to_numpy() if self.call.cluster else None
        return [self._reply(layout, questions, chance, places) for layout, questions in asked.questions]

    def _reply(self, layout: Layout, questions: list[Question], chance: Floats, places: Indices | None) -> list[Any]:
        """`places` are those of this piece's clusters among all."""
        totals: list[Any] = []
        own = None if places is None else np.searchsorted(layout.clusters, places)
        members = slice(None) if layout.weightless_too else self.weighty(layout.level)
        for rows in self.batches(members, len(layout.columns)):
            corpus = self.corpus(layout.columns, rows, layout.mass, chance)
            if own is not None:
                corpus = replace(corpus, cluster=own[self.cluster[0][rows]])
            totals = merged(questions, totals, answers(questions, corpus, layout.centres, len(layout.clusters)))
        return totals


def shares_of(weights: Floats, mass: Fraction) -> Floats:
    """Equal weights stay equal, and nothing overflows, however small the mass is."""
    top = float(weights.max(initial=0)) or 1.0
    return weights / top * float(min(Fraction(1), Fraction(top) / mass))


def require_few(columns: int) -> None:
    if columns > MAX_COLUMNS:
        message = f"the controls make more than {MAX_COLUMNS} columns"
        raise refusal(Code.LIMIT, message, "Use fewer controls or levels.")
