"""Draw the audit. A row's lot depends only on the seed, the analysis and its key."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, did_you_mean, refusal
from prespec_compiler.plan import Measure
from prespec_compiler.terms import Column
from prespec_runtime.arrays import Array, Indices
from prespec_runtime.lots import fingerprints, lots
from prespec_runtime.measure.audit import declared_probabilities
from prespec_runtime.tables.cohort import Cohort
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, nothing_left, select_any
from prespec_runtime.tables.table import spelt


class RatersSheet(NamedTuple):
    keys: list[str]
    header: list[str]
    rows: list[list[str]]


class _Drawn(NamedTuple):
    """From one piece: the rows that were drawn or, for a sample of a fixed size, that may be."""

    sheet: RatersSheet
    prints: Array
    cohort_rows: int

    def first(self, count: int | None, seed: int, lot: int) -> "_Drawn":
        order, (keys, header, rows) = np.argsort(lots(self.prints, seed, lot))[:count], self.sheet
        sheet = RatersSheet([keys[at] for at in order], header, [rows[at] for at in order])
        return _Drawn(sheet, self.prints[order], self.cohort_rows)


def draw(call: Measure, cohort: Cohort, seed: int, shown: Sequence[str]) -> RatersSheet:
    """The rows are in a random order, so that a rater who tires does so evenly."""
    if not cohort.base.call.key:
        message = "a sample needs a key, to match the labels to their rows"
        raise refusal(Code.KEY, message, "Add `key COLUMN`.", place=cohort.place)
    size = None if call.probability else call.sample_size or 0
    total = _Drawn(RatersSheet([], [], []), np.empty(0, np.uint64), 0)
    for sheet, prints, rows in cohort.map(_drawn, (call, seed, shown)):
        sheet = RatersSheet(total.sheet.keys + sheet.keys, sheet.header, total.sheet.rows + sheet.rows)
        total = _Drawn(sheet, np.append(total.prints, prints), total.cohort_rows + rows).first(size, seed, 0)
    if not total.cohort_rows:
        raise nothing_left(cohort.call, 0, 0, {}, cohort.place)
    if size is not None and not 0 < size <= total.cohort_rows:
        message = f"`audit random` needs the size of the sample, at most the {total.cohort_rows:,} rows of the cohort"
        raise refusal(Code.VALUE, message, "Write `audit random N`.", place=cohort.place)
    return total.first(None, seed, 1).sheet


def _drawn(shared: tuple[Measure, int, Sequence[str]], frame: Frame) -> _Drawn:
    call, seed, shown = shared
    selection = select_any(frame, [Need("audit", call.probability)] if call.probability else [])
    prints = fingerprints(f"{call.name}\n{key}" for key in frame.base.row_names(selection.rows))
    luck = lots(prints, seed, 0)
    if call.probability and len(luck):
        drawn = np.flatnonzero((luck >> np.uint64(11)) / 2**53 < declared_probabilities(call, selection))
    else:
        drawn = np.argsort(luck)[: call.sample_size or 0]
    return _Drawn(_raters_sheet(call, frame, selection.rows[drawn], shown), prints[drawn], len(luck))


def labelled(call: Measure, cohort: Cohort) -> list[str]:
    """The keys of the cohort's rows that have a human label."""
    needed = [*call.raters, *map(Column, cohort.base.call.key)]
    return [key for keys in cohort.map(_labelled, call, needed) for key in keys]


def _labelled(call: Measure, frame: Frame) -> list[str]:
    rows = select_any(frame, []).rows
    return frame.base.row_names(rows[np.logical_or.reduce([~frame.value(rater).absent[rows] for rater in call.raters])])


def _raters_sheet(call: Measure, frame: Frame, rows: Indices, shown: Sequence[str]) -> RatersSheet:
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
