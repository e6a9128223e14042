"""The first pass over one piece: its audited rows, and totals of all its rows that can be merged with other pieces'."""

from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.plan import Measure
from prespec_compiler.terms import LABEL, Column
from prespec_runtime.arrays import Array, Floats, Indices
from prespec_runtime.measure.ages import Times, clock_of, times_of
from prespec_runtime.measure.audit import Labels, labels_of
from prespec_runtime.measure.inputs import Inputs, Regressor, require_few
from prespec_runtime.measure.stand_ins import Columns, stand_ins
from prespec_runtime.measure.strata import Strata, strata_of, stratifiers
from prespec_runtime.stream import Rows

_GRID = np.linspace(0, 1, 65)


class Totals(NamedTuple):
    """Of a subgroup's rows that have weight. `means` and `products` are as `Corpus.moments` gives them, for a weight of 1."""

    rows: int
    mass: Fraction
    columns: list[Regressor]
    means: Floats
    products: Floats
    flags: dict[Regressor, frozenset[float] | None]
    """The values of each number that is 0 or 1 throughout."""
    machine_range: tuple[float, float]
    chance: float
    favour: tuple[Fraction, Fraction]
    """The range of a row's probability over its weight."""
    clusters: list[pl.Series]

    def on(self, columns: list[Regressor]) -> tuple[Floats, Floats]:
        """The means and products of these columns. The indicator of a level that no row has is 0."""
        places = {column: at for at, column in enumerate(self.columns, 1)}
        at = [0, *(places.get(column, -1) for column in columns)]
        return np.append(self.means, 0)[at], np.pad(self.products, (0, 1))[np.ix_(at, at)]

    def plus(self, other: "Totals") -> "Totals":
        columns, mass = list(dict.fromkeys([*self.columns, *other.columns])), self.mass + other.mass
        require_few(len(columns) - len({term for term, level in columns if level is not None}))
        (means, products), (their_means, their_products) = self.on(columns), other.on(columns)
        ours, theirs = float(self.mass / mass), float(other.mass / mass)
        centres = means + theirs * (their_means - means)
        return Totals(
            self.rows + other.rows,
            mass,
            columns,
            centres,
            ours * _shifted(products, means - centres) + theirs * _shifted(their_products, their_means - centres),
            {name: own and (also := other.flags[name]) and own | also for name, own in self.flags.items()},
            (min(self.machine_range[0], other.machine_range[0]), max(self.machine_range[1], other.machine_range[1])),
            self.chance + other.chance,
            (min(self.favour[0], other.favour[0]), max(self.favour[1], other.favour[1])),
            pooled(self.clusters, other.clusters),
        )


def _shifted(products: Floats, by: Floats) -> Floats:
    """After `by` is added to the columns. Their sums are not taken to be 0, since a mean is rounded."""
    crossed = np.outer(by, products[0])
    shifted: Floats = products + crossed + crossed.T + products[0, 0] * np.outer(by, by)
    return shifted


def pooled(first: list[pl.Series], second: list[pl.Series]) -> list[pl.Series]:
    """Values, whose repeats are removed whenever they may have doubled the whole."""
    both = [*first, *second]
    return [pl.concat(both).unique()] if sum(map(len, both)) > 2 * max(map(len, both), default=0) else both


class Survey(NamedTuple):
    """`audited` has a column for each of the audited rows' properties, and for each term by its position.

    `keys` are the audited rows' keys, where a piece does not have its rows in their order.
    """

    rows: int
    mass: Fraction
    audited: Columns
    keys: list[pl.Series]
    totals: dict[str | None, Totals]
    clusters: list[pl.Series]
    machine_sum: float
    chance_quantiles: Floats
    times: dict[str | None, Times]
    stand_ins: Columns | None = None
    strata: Strata | None = None


def surveyed(call: Measure, rows: Rows) -> Survey:
    """Under `audit random`, every probability is taken as 1 until the labels have been counted."""
    inputs, selection = Inputs(call, rows), rows.selection
    labels, chance = labels_of(call, selection), inputs.chances(1.0)
    if call.probability and chance.max() == 1:
        drawn, message = np.zeros(len(chance), bool), "this row has an audit probability of 1, but no human label"
        drawn[labels.audited] = True
        terms = [call.probability, *call.raters]
        selection.require(drawn | (chance < 1), terms, message, "Label it, or correct the probability.")
    if call.logistic:
        _require_shares(inputs, labels)

    strata = strata_of(stratifiers(call, selection.frame, inputs.terms), inputs, labels.audited, chance)
    found = survey(inputs, labels, chance, list(rows.members))
    return found._replace(stand_ins=stand_ins(inputs, chance), strata=strata)


def survey(inputs: Inputs, labels: Labels, chance: Floats, levels: list[str | None]) -> Survey:
    """What these labels, drawn with these probabilities, show of one piece."""
    selection = inputs.selection
    table = selection.frame.base
    audited_rows = selection.rows[labels.audited]
    totals = {level: _totals(inputs, level, chance) for level in levels}

    is_uneven = chance.strides[0] and chance.min() < chance.max()
    chance_quantiles = np.quantile(chance, _GRID) if is_uneven else np.full(len(_GRID), chance[0])

    return Survey(
        rows=len(chance),
        mass=selection.mass,
        audited=_audited(inputs, labels, chance),
        keys=[table.values[name].gather(audited_rows) for name in table.call.key if table.is_piece],
        totals={level: own for level, own in totals.items() if own},
        clusters=[inputs.cluster[1]] if inputs.call.cluster else [],
        machine_sum=float(inputs.numbers(LABEL).sum()),
        chance_quantiles=chance_quantiles,
        times=_times(inputs, levels),
    )


def _times(inputs: Inputs, levels: list[str | None]) -> dict[str | None, Times]:
    if (clock := clock_of(inputs.call, inputs.selection.frame)) is None:
        return {}
    return {level: own for level in levels if (own := times_of(clock, inputs.selection, inputs.weighty(level)))}


def _totals(inputs: Inputs, level: str | None, chance: Floats) -> Totals | None:
    columns = inputs.present(members := inputs.weighty(level))
    batches = inputs.batches(members, len(columns))
    return reduce(Totals.plus, (_batch_totals(inputs, columns, rows, chance) for rows in batches)) if batches else None


def _batch_totals(inputs: Inputs, columns: list[Regressor], rows: Indices | slice, chance: Floats) -> Totals:
    call, mass, weight = inputs.call, inputs.selection.mass, float(inputs.selection.weights[rows].sum())
    corpus = inputs.corpus(columns, rows, mass, chance)
    means, products = corpus.moments()
    favour = corpus.probability / corpus.weights if call.monitor else np.ones(1)
    machine = corpus.columns[corpus.label]
    return Totals(
        len(corpus.weights),
        mass * Fraction(weight),
        columns,
        means,
        products / weight,
        {
            column: _flag_values(values)
            for column, values in zip(columns, corpus.columns, strict=True)
            if column.level is None and column.term not in (LABEL, call.outcome)
        },
        (float(machine.min()), float(machine.max())),
        float(corpus.probability.sum()),
        (Fraction(float(favour.min())) / mass, Fraction(min(float(favour.max()), 1e300)) / mass),
        [inputs.cluster[1].gather(np.flatnonzero(np.bincount(inputs.cluster[0][rows])))] if call.cluster else [],
    )


def _flag_values(values: Floats) -> frozenset[float] | None:
    if values[0] not in (0, 1) or (ones := int(np.count_nonzero(values == 1))) < np.count_nonzero(values):
        return None
    return frozenset([0.0] * (ones < len(values)) + [1.0] * (ones > 0))


def _audited(inputs: Inputs, labels: Labels, chance: Floats) -> Columns:
    call, selection, at = inputs.call, inputs.selection, labels.audited
    frame, rows = selection.frame, selection.rows[at]
    found: Columns = {
        "name": np.array(frame.base.row_names(rows), object),
        "human": labels.values,
        "chance": chance[at],
        "weight": frame.value(frame.call.weights).data[rows] * (selection.weights[at] > 0),
    }
    found |= inputs.values(at)
    if labels.rater_noise is not None:
        found["noise"] = labels.rater_noise
    if call.cluster:
        found["cluster"] = inputs.cluster[1].gather(inputs.cluster[0][at]).to_numpy()
    for role, column in (("cutoff", call.cutoff and call.cutoff[1]), ("monitor", call.monitor and call.monitor[0])):
        if column:
            found[role] = _on_audit(inputs, column, at)
    if clock := clock_of(call, frame):
        found["time"] = _on_audit(inputs, clock.column, at)
    return found


def _on_audit(inputs: Inputs, column: str, audited: Indices) -> Array:
    frame, rows = inputs.selection.frame, inputs.selection.rows[audited]
    value, remedy = frame.value(Column(column)), "Fill it in. To drop an audited row for it would bias the estimate."
    known = ~value.absent[rows] | (inputs.selection.weights[audited] == 0)
    frame.require(known, rows, [Column(column)], f"this audited row has no `{column}`", remedy)
    return value.data[rows]


def _require_shares(inputs: Inputs, labels: Labels) -> None:
    call, selection = inputs.call, inputs.selection
    message, remedy = "a logistic outcome must be from 0 to 1", "Use a flag, a condition or a share."
    outcome = call.machine if call.outcome == LABEL else call.outcome
    selection.require(np.abs(inputs.numbers(call.outcome) - 0.5) <= 0.5, [outcome], message, remedy)
    if call.outcome == LABEL:
        holds = np.abs(labels.values - 0.5) <= 0.5
        selection.frame.require(holds, selection.rows[labels.audited], [*call.raters], message, remedy)
