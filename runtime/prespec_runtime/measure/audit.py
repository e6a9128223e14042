"""Which rows are audited, what their label is, and with what probability they were drawn."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import Code, counted, listing, refusal
from prespec_compiler.plan import Measure
from prespec_compiler.terms import show
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.stream import Rows, Stream
from prespec_runtime.tables.cohort import Cohort
from prespec_runtime.tables.evaluation import FIRST_FAULT
from prespec_runtime.tables.selection import Selection


class Labels(NamedTuple):
    audited: Indices
    values: Floats
    rater_noise: Floats | None


def labels_of(call: Measure, selection: Selection) -> Labels:
    frame, rows = selection.frame, selection.rows
    given = []
    for rater in call.raters:
        value = frame.value(rater)
        if value.state is not None and value.state.max() >= FIRST_FAULT:
            frame.require_present((value.state * (value.state >= FIRST_FAULT))[rows], rows, "human")
        given.append(selection.among(~value.absent))
    has_label = np.logical_or.reduce(given)
    if call.audited:
        drawn = frame.value(call.audited)
        marked, terms = selection.among((drawn.data != 0) & ~drawn.absent), [*call.raters, call.audited]
        remedy = "Label it. To leave out the rows that are hard to label would bias the estimate."
        selection.require(
            has_label | ~marked, terms, "this row was drawn for the audit, but has no human label", remedy
        )
        selection.require(
            marked | ~has_label, terms, "this row has a human label, but was not drawn", "Remove the label."
        )
    audited = np.flatnonzero(has_label)
    present = np.array([own[audited] for own in given])
    labelled = replace(selection, rows=rows[audited])
    ratings = np.array([labelled.numbers(rater, own) for rater, own in zip(call.raters, present, strict=True)])
    counts = present.sum(axis=0)
    if call.adjudicate == "mean":
        frame.require(
            counts > 1,
            rows[audited],
            [*call.raters],
            "`adjudicate mean` needs two ratings, and this row has one",
            "Add one.",
        )
        means = ratings.sum(axis=0) / counts
        return Labels(audited, means, (present * (ratings - means) ** 2).sum(axis=0) / (counts * (counts - 1)))
    votes = np.array([(present & (ratings == own)).sum(axis=0) for own in ratings]) * present
    winner = np.take_along_axis(ratings, votes.argmax(axis=0)[None], axis=0)[0]
    if (tied := ((votes == votes.max(axis=0)) & (ratings != winner)).any(axis=0)).any():
        message = f"the raters tie on {listing(frame.base.row_names(rows[audited[tied]]))}"
        frame.require(
            ~tied,
            rows[audited],
            [*call.raters],
            message,
            "Add a rating that breaks each tie, or use `adjudicate mean`.",
        )
    return Labels(audited, winner, None)


def require_matched(call: Measure, cohort: Cohort) -> None:
    """A label whose key a spreadsheet has changed would be lost, and the audit no longer the one that was drawn."""
    for joined, table in cohort.joined.items():
        for name in cohort.outline.ancestors(*call.raters):
            if name in table.specs and name not in table.call.key and not table.specs[name].frozen:
                spare = cohort.unmatched(joined)
                if len(rows := spare[table.values[name].gather(spare).is_not_null().to_numpy()]):
                    keys = listing(table.row_names(rows[:8]))
                    message = f"no document has the key of {counted(len(rows), 'labelled row')}: {keys}"
                    remedy = "Correct the key, or remove the row."
                    raise refusal(Code.KEY, message, remedy, place=table.place(name, int(rows[0])))


def require_labels(call: Measure, stream: Stream) -> None:
    """What `labels_of` and `require_matched` refuse, and nothing of the labels themselves."""
    list(stream.map(_check_labels, call))
    require_matched(call, stream.cohort)


def _check_labels(call: Measure, rows: Rows) -> None:
    labels_of(call, rows.selection)


def declared_probabilities(call: Measure, selection: Selection) -> Floats:
    assert call.probability
    chance, message = (
        selection.numbers(call.probability),
        f"the audit probability `{show(call.probability)}` must be above 0 and at most 1",
    )
    selection.require(
        (chance > 0) & (chance <= 1),
        [call.probability],
        message,
        "A row that could never be audited says nothing. Leave it out with `where`.",
    )
    return chance
