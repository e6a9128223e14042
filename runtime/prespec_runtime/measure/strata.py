"""The rows and the labels in each level of the cohort's categories, to test the declared audit against."""

from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.plan import Measure
from prespec_compiler.terms import LABEL, Column, Term
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.measure.ages import time_columns
from prespec_runtime.measure.inputs import Inputs
from prespec_runtime.tables.frame import Frame

MOST_LEVELS = 10_000
"""A column with more levels names its rows more than it groups them, and is not tested."""

Strata = dict[Term, pl.DataFrame | None]
"""For each term, a row for each `level` with its `rows`, `labels`, and the sums `chance` and `squared_chance`.

None stands for a term with too many levels.
"""


class Stratifier(NamedTuple):
    term: Term
    is_used: bool
    """Whether the analysis depends on the term."""
    is_frozen: bool = False
    is_only_time: bool = False
    """A time that the estimate does not depend on. It must be known on the audited rows, and may be blank elsewhere."""
    is_number: bool = False
    """A number in the estimate, which is tested only if it is 0 or 1 throughout."""


def stratifiers(call: Measure, frame: Frame, terms: list[Term]) -> list[Stratifier]:
    """Every category, flag and date, the subgroups, the times and the estimate's own terms.

    The human labels and the audit's own mark are left out.
    """
    subgroups = [Column(call.by)] if call.by else []
    in_estimate = set(frame.ancestors(*terms, *subgroups, frame.call.weights, *filter(None, [call.probability])))
    times = set(time_columns(call))
    used = in_estimate | set(frame.ancestors(*map(Column, times)))
    excluded = set(frame.ancestors(*call.raters, *filter(None, [call.audited]))) - used
    if len(frame.base.call.key) == 1:
        excluded |= set(frame.base.call.key)

    specs = {name: table.sources[name].spec for name, (table, _) in frame.homes.items()}
    names = {name for name, spec in specs.items() if spec.type in ("category", "flag", "date")}
    names |= times | {column.name for column in subgroups}
    columns = [
        Stratifier(
            Column(name),
            is_used=name in used,
            is_frozen=name in specs and specs[name].frozen,
            is_only_time=name in times - in_estimate,
        )
        for name in sorted(names - excluded)
    ]

    covered = {LABEL, *map(Column, names)}
    others = [term for term in terms if term not in covered]
    return columns + [Stratifier(term, is_used=True, is_number=frame.type_of(term) != "category") for term in others]


def strata_of(columns: list[Stratifier], inputs: Inputs, audited: Indices, chance: Floats) -> Strata:
    """The totals of one piece."""
    has_label = np.zeros(len(chance), bool)
    has_label[audited] = True
    rows = pl.LazyFrame({"labels": has_label, "chance": chance})

    strata: Strata = {}
    for stratifier in columns:
        values = _levels(stratifier, inputs)
        strata[stratifier.term] = None if values is None else _totals(values, rows)
    return strata


def _levels(stratifier: Stratifier, inputs: Inputs) -> pl.Series | None:
    """Each row's level, which for a date is its month."""
    if stratifier.is_number:
        numbers = inputs.numbers(stratifier.term)
        return pl.Series(numbers) if ((numbers == 0) | (numbers == 1)).all() else None

    selection, frame = inputs.selection, inputs.selection.frame
    values = frame.series(stratifier.term)
    if len(selection.rows) < frame.height:
        values = values.gather(selection.rows)
    if frame.type_of(stratifier.term) == "date":
        values = values.cast(pl.Int32).cast(pl.Date).dt.truncate("1mo")
    return values


def _totals(values: pl.Series, rows: pl.LazyFrame) -> pl.DataFrame | None:
    rows = rows.with_columns(level=values, squared_chance=pl.col("chance") * pl.col("chance"))
    sums = rows.group_by("level").agg(pl.sum("labels", "chance", "squared_chance"), rows=pl.len())
    totals = sums.cast({"labels": pl.Int64, "rows": pl.Int64}).collect(engine="streaming")
    return totals if totals.height <= MOST_LEVELS else None


def merged_strata(first: Strata, second: Strata) -> Strata:
    merged: Strata = dict(second)
    for term, ours in first.items():
        theirs = second[term]
        if ours is None or theirs is None:
            merged[term] = None
            continue
        totals = pl.concat([ours, theirs]).group_by("level").sum()
        merged[term] = totals if totals.height <= MOST_LEVELS else None
    return merged
