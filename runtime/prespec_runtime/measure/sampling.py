"""Draw the audit. A row's lot depends only on the seed, the analysis and its key."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, did_you_mean, refusal
from prespec_compiler.plan import Measure
from prespec_compiler.terms import Column
from prespec_runtime.arrays import Indices
from prespec_runtime.lots import fingerprints, lots
from prespec_runtime.measure.audit import declared_probabilities
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, select
from prespec_runtime.tables.table import spelt


class RatersSheet(NamedTuple):
    keys: list[str]
    header: list[str]
    rows: list[list[str]]


def draw(call: Measure, frame: Frame, seed: int) -> Indices:
    """The rows, in a random order, so that a rater who tires does so evenly."""
    place = frame.base.sheet.file
    if not frame.base.call.key:
        raise refusal(
            Code.KEY, "a sample needs a key, to match the labels to their rows", "Add `key COLUMN`.", place=place
        )
    selection = select(frame, [Need("audit", call.probability)] if call.probability else [])
    prints = fingerprints(f"{call.name}\n{key}" for key in frame.base.row_names(selection.rows))
    luck = lots(prints, seed, 0)
    if call.probability:
        drawn = np.flatnonzero((luck >> np.uint64(11)) / 2**53 < declared_probabilities(call, selection))
    elif call.sample_size and call.sample_size <= len(luck):
        drawn = np.argsort(luck)[: call.sample_size]
    else:
        message = f"`audit random` needs the size of the sample, at most the {len(luck):,} rows of the cohort"
        raise refusal(Code.VALUE, message, "Write `audit random N`.", place=place)
    return selection.rows[drawn[np.argsort(lots(prints[drawn], seed, 1))]]


def labelled(call: Measure, frame: Frame) -> Indices:
    """The cohort's rows that have a human label."""
    rows = select(frame, []).rows
    return rows[np.logical_or.reduce([~frame.value(rater).absent[rows] for rater in call.raters])]


def raters_sheet(call: Measure, frame: Frame, rows: Indices, shown: Sequence[str]) -> RatersSheet:
    """The keys, the columns to show, a mark that the row was drawn, and an empty column for each human label."""
    table = frame.base
    labels = [name for name in frame.ancestors(*call.raters) if name not in frame.lets]
    hidden = [
        name for name in frame.ancestors(call.machine, *filter(None, [call.probability])) if name in table.sources
    ]
    columns = {name: spelt(table.values[name].gather(rows), table.sources[name].spec.type) for name in table.call.key}
    for name in shown:
        if (position := table.sheet.position(name)) is None:
            remedy = did_you_mean(name, table.sheet.header) or "Name a column of that file."
            raise refusal(Code.UNKNOWN_NAME, f"there is no column `{name}` to show", remedy, place=table.sheet.file)
        if any(
            table.sources[own].position == position
            for own in (*hidden, *labels)
            if own in table.sources and own not in table.call.key
        ):
            reason = "A rater who sees the model's label, or what its probability rests on, no longer judges alone."
            raise refusal(
                Code.LEAK, f"the raters must not see `{name}`", "Leave it out.", place=table.sheet.file, reason=reason
            )
        records = [table.record(table.call.key[0], row) for row in rows]
        columns.setdefault(
            name, table.sheet.read({position: pl.String})[position].gather(records).fill_null("").to_list()
        )
    mark = call.audited.name if isinstance(call.audited, Column) and call.audited.name not in columns else "audited"
    columns |= {mark: ["1"] * len(rows)} | {name: [""] * len(rows) for name in labels if name not in columns}
    return RatersSheet(table.row_names(rows), list(columns), [list(row) for row in zip(*columns.values(), strict=True)])
