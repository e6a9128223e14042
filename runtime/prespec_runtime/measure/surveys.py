"""Merge the pieces' surveys into each subgroup's audit, and put the estimator's questions to the pieces."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import counted
from prespec_compiler.plan import Measure, Support
from prespec_compiler.terms import LABEL, show
from prespec_runtime.arrays import Array, Floats, Indices
from prespec_runtime.estimability import not_estimable
from prespec_runtime.measure import stand_ins
from prespec_runtime.measure.ages import Times, clock_of
from prespec_runtime.measure.asking import Asking
from prespec_runtime.measure.corpus import Audit, Corpus
from prespec_runtime.measure.inputs import Asked, Layout, Regressor, require_few, shares_of, terms_of
from prespec_runtime.measure.law import Variable
from prespec_runtime.measure.plausibility import BANDS, Bands, Draws, require_even_strata, require_plausible
from prespec_runtime.measure.questions import Question, answers, merged
from prespec_runtime.measure.stand_ins import Columns
from prespec_runtime.measure.strata import Strata, merged_strata, stratifiers
from prespec_runtime.measure.survey import Survey, Totals, pooled
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.ordering import key_order


class Subject(NamedTuple):
    """A subgroup, or the whole cohort. `audited` is as in `Survey`, and `favour` and `expected_labels` are for the alarm."""

    audit: Audit
    layout: Layout
    variables: list[Variable]
    audited: Columns
    favour: tuple[float, float]
    expected_labels: float
    mean_age: float | None
    """In periods of the drift, before the cohort's latest document. None if the documents have no times."""


class Surveys:
    def __init__(self, call: Measure, frame: Frame, pieces: Iterable[Survey], *, counted_chance: bool) -> None:
        """With `counted_chance`, every row's probability is the share of the rows that have a label."""
        self.call, self.frame, self.terms = call, frame, terms_of(call, frame)
        self.clock = clock_of(call, frame)
        self._times: dict[str | None, Times] = {}
        self._strata: Strata = {}
        self.supports = {term: support for support in call.supports for term in frame.spelt_out([support.of])}
        self._totals: dict[str | None, Totals] = {}
        self._pieces: list[Survey] = []
        clusters: list[pl.Series] = []
        kept: list[Columns] = []
        room = stand_ins.MOST_ROWS
        for piece in pieces:
            for level, own in piece.totals.items():
                self._totals[level] = self._totals[level].plus(own) if level in self._totals else own
            for level, times in piece.times.items():
                self._times[level] = self._times[level].plus(times) if level in self._times else times
            self._strata = merged_strata(self._strata, piece.strata or {})
            clusters = pooled(clusters, piece.clusters)
            room = room - len(piece.stand_ins["count"]) if piece.stand_ins else -1
            kept = [*kept, piece.stand_ins] if piece.stand_ins and room >= 0 else []
            self._pieces.append(piece._replace(totals={}, clusters=[], stand_ins=None, strata=None))
        self._stand_ins = _joined(kept) if kept else None
        self.clusters = pl.concat(clusters).unique().sort() if clusters else pl.Series([])
        self.rows = sum(piece.rows for piece in self._pieces)
        self._mass = sum((piece.mass for piece in self._pieces), Fraction(0))
        self._audited = _all_audited(self._pieces)
        self.labels = len(self._audited["human"])
        self.chance = (self.labels / self.rows or 1.0) if counted_chance else 1.0
        self._audited["chance"] *= self.chance

    @property
    def label_range(self) -> tuple[float, float] | None:
        support = self.supports.get(LABEL)
        return (float(support.ends[0]), float(support.ends[1])) if support and support.ends else None

    def subject(self, level: str | None) -> Subject:
        totals, own = self._totals[level], self._audited["weight"] > 0
        own = own if level is None else own & (self._audited["level"] == level)
        audited = {name: values[own] for name, values in self._audited.items()}
        columns, variables = self._columns(totals, audited)
        clusters = np.unique(self._places(pl.concat(totals.clusters))) if totals.clusters else np.empty(0, np.intp)
        rows = Corpus(
            self._values(columns, audited),
            [column.name for column in columns],
            columns.index(Regressor(LABEL)),
            np.arange(len(audited["human"])),
            audited["human"],
            audited["chance"],
            shares_of(audited["weight"], totals.mass),
            self.call.logistic,
            np.searchsorted(clusters, self._places(audited["cluster"])) if totals.clusters else None,
            audited.get("noise"),
            declared_range=self.label_range,
        )
        audit = Audit(rows, totals.rows, len(clusters), *totals.on(columns), totals.machine_range)
        least, most = (self.chance * float(min(end * totals.mass, Fraction(10**300))) for end in totals.favour)
        layout = Layout(level, columns, audit.centres, totals.mass, clusters)
        mean_age = self._mean_age(level, audited, rows.audit_weights)
        return Subject(audit, layout, variables, audited, (least, most), self.chance * totals.chance, mean_age)

    @property
    def latest(self) -> float:
        """The time of the cohort's latest document."""
        return self._times[None].latest

    def _mean_age(self, level: str | None, audited: Columns, audit_weights: Floats) -> float | None:
        """The greater of the labels' mean age and the documents'. Only the audited rows are sure to have a time."""
        if self.clock is None or not len(audit_weights):
            return None
        mean_time = min(self._times[level].mean, float(np.average(audited["time"], weights=audit_weights)))
        return max(0.0, self.latest - mean_time) / self.clock.period_length

    def _values(self, columns: list[Regressor], rows: Columns) -> list[Floats]:
        values = [(rows[self.terms.index(term)], level) for term, level in columns]
        return [own if level is None else (own == level).astype(np.float64) for own, level in values]

    def _places(self, clusters: pl.Series | Array) -> Indices:
        return self.clusters.search_sorted(pl.Series(clusters, dtype=self.clusters.dtype)).to_numpy().astype(np.intp)

    def _columns(self, totals: Totals, audited: Columns) -> tuple[list[Regressor], list[Variable]]:
        """With the variables' supports, as far as they are declared. A category's first level has no indicator."""
        columns, variables = [], []
        for position, term in enumerate(self.terms):
            support, values = self.supports.get(term), audited[position]
            if levels := sorted(level for own, level in totals.columns if own == term and level is not None):
                levels = list(support.levels) if support and support.levels else levels
                _require_audited(show(term), levels, set(values), len(values))
                columns += [Regressor(term, level) for level in levels[1:]]
                require_few(len(columns))
                variables += [Variable(np.eye(len(levels))[:, 1:])] * (len(levels) > 1)
                continue
            if flag := totals.flags.get(Regressor(term)):
                seen = {f"{value + 0:g}" for value in np.unique(values)}
                _require_audited(show(term), [f"{value:g}" for value in sorted(flag)], seen, len(values))
            columns.append(Regressor(term))
            variables += [_variable(support)] if support else []
        return columns, variables

    def plausibility(self, place: str) -> tuple[Layout, Asking[None]]:
        grid = np.concatenate([piece.chance_quantiles for piece in self._pieces])
        rows = np.concatenate([np.full(len(piece.chance_quantiles), piece.rows) for piece in self._pieces])
        cuts = np.quantile(grid, np.arange(1, BANDS) / BANDS, method="inverted_cdf", weights=rows)
        middle = sum(piece.machine_sum for piece in self._pieces) / self.rows
        bands = Bands(np.unique(cuts) if grid.min() < grid.max() else cuts[:0], middle)
        layout = Layout(None, [Regressor(LABEL)], np.zeros(2), self._mass, np.arange(len(self.clusters)), True)
        return layout, self._require_plausible(bands, place)

    def _require_plausible(self, bands: Bands, place: str) -> Asking[None]:
        cluster = self._places(self._audited["cluster"]) if self.call.cluster else None
        draws = Draws(self._audited["chance"], self._audited[self.terms.index(LABEL)], cluster)
        together = yield from require_plausible(bands, draws, place)
        if cluster is not None and not self.call.probability and len(np.unique(cluster)) == len(self.clusters):
            together = 1.0  # No cluster was passed over, so it was rows that were drawn.

        columns = stratifiers(self.call, self.frame, self.terms)
        strata = {one: totals for one in columns if (totals := self._strata[one.term]) is not None}
        require_even_strata(strata, self.chance, together, self.frame, place)

    def answer(
        self, ask: Callable[[Asked], Iterable[list[list[Any]]]], questions: list[tuple[Layout, Question]]
    ) -> list[Any]:
        """By one pass, unless every piece gave stand-ins. The questions about one layout stand together."""
        runs = (list(run) for _, run in groupby(questions, lambda pair: id(pair[0])))
        groups = [(run[0][0], [question for _, question in run]) for run in runs]
        if self._stand_ins:
            return [answer for group in groups for answer in self._from_stand_ins(self._stand_ins, *group)]
        totals: list[list[Any]] = [[] for _ in groups]
        for piece in ask(Asked(self.call, self.chance, self.clusters, groups)):
            totals = [
                merged(own, total, more) if more else total
                for (_, own), total, more in zip(groups, totals, piece, strict=True)
            ]
        return [answer for total in totals for answer in total]

    def _from_stand_ins(self, rows: Columns, layout: Layout, questions: list[Question]) -> list[Any]:
        if layout.level is not None:
            own = rows["level"] == layout.level
            rows = {name: values[own] for name, values in rows.items()}
        label, weights = layout.columns.index(Regressor(LABEL)), np.full(len(rows["count"]), float(1 / layout.mass))
        values, chance = self._values(layout.columns, rows), rows["chance"] * self.chance
        corpus = Corpus(values, [], label, np.empty(0, np.intp), np.empty(0), chance, weights, counts=rows["count"])
        return answers(questions, corpus, layout.centres, 0)


def _joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _all_audited(pieces: list[Survey]) -> Columns:
    """In the order of their keys, as a single file has them: it decides which seeded draw each of two like rows gets."""
    audited = _joined([piece.audited for piece in pieces])
    keys = [pl.concat(parts) for parts in zip(*(piece.keys for piece in pieces), strict=True)]
    order = key_order(keys) if keys and len(keys[0]) else slice(None)
    return {name: values[order] for name, values in audited.items()}


def _require_audited(name: str, levels: list[str], audited: set[str], labels: int) -> None:
    for level in (level for level in levels if level not in audited and labels):
        raise not_estimable(
            f"the level `{level}` of `{name}` has no audited row",
            "Audit some of its rows, or merge it with another level.",
            f"None of the {counted(labels, 'label')} shows how the model errs there.",
        )


def _variable(support: Support) -> Variable:
    return Variable(np.array([[float(end)] for end in support.ends or ()]), continuous=not support.two_valued)
