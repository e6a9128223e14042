"""The rows and the labels in each level of the cohort's categories, to test the declared audit against."""

from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.plan import Measure
from prespec_compiler.terms import Column, Term
from prespec_runtime.arrays import Floats, Indices, Mask
from prespec_runtime.measure.ages import time_columns
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Selection

MOST_LEVELS = 10_000
"""A column with more levels names its rows more than it groups them, and is not tested."""

Strata = dict[str, pl.DataFrame | None]
"""For each column, a row for each `level` with its `rows`, `labels`, and the sums `chance` and `squared_chance`.

None stands for a column with too many levels.
"""


class Stratifier(NamedTuple):
    column: str
    is_used: bool
    """Whether the analysis depends on the column."""
    is_frozen: bool


def stratifiers(call: Measure, frame: Frame, terms: list[Term]) -> list[Stratifier]:
    """Every category and flag, the subgroups and the dates, but for the human labels and the audit's own mark."""
    named = [Column(name) for name in (call.by, *time_columns(call)) if name]
    used = set(frame.ancestors(*terms, *named, frame.call.weights, *filter(None, [call.probability])))
    excluded = set(frame.ancestors(*call.raters, *filter(None, [call.audited]))) - used
    if len(frame.base.call.key) == 1:
        excluded |= set(frame.base.call.key)

    specs = {name: table.sources[name].spec for name, (table, _) in frame.homes.items()}
    columns = {name for name, spec in specs.items() if spec.type in ("category", "flag")}
    columns |= {name for name in time_columns(call) if frame.type_of(Column(name)) == "date"}
    columns |= {call.by} if call.by else set()
    return [Stratifier(name, name in used, name in specs and specs[name].frozen) for name in sorted(columns - excluded)]


def strata_of(columns: list[Stratifier], selection: Selection, audited: Indices, chance: Floats) -> Strata:
    """The totals of one piece."""
    has_label = np.zeros(len(chance), bool)
    has_label[audited] = True
    return {one.column: _totals(Column(one.column), selection, has_label, chance) for one in columns}


def _totals(column: Column, selection: Selection, has_label: Mask, chance: Floats) -> pl.DataFrame | None:
    frame = selection.frame
    values = frame.series(column)
    if len(selection.rows) < frame.height:
        values = values.gather(selection.rows)
    if frame.type_of(column) == "date":
        values = values.cast(pl.Int32).cast(pl.Date).dt.truncate("1mo")

    rows = pl.DataFrame({"level": values, "labels": has_label, "chance": chance})
    totals = rows.group_by("level").agg(
        pl.col("labels").sum().cast(pl.Int64),
        pl.col("chance").sum(),
        rows=pl.len().cast(pl.Int64),
        squared_chance=(pl.col("chance") ** 2).sum(),
    )
    return totals if totals.height <= MOST_LEVELS else None


def merged_strata(first: Strata, second: Strata) -> Strata:
    merged: Strata = dict(second)
    for column, ours in first.items():
        theirs = second[column]
        if ours is None or theirs is None:
            merged[column] = None
            continue
        totals = pl.concat([ours, theirs]).group_by("level").sum()
        merged[column] = totals if totals.height <= MOST_LEVELS else None
    return merged
