"""Which rows are audited, what their label is, and whether the declared design could have produced them."""

import math
from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import Code, counted, listing, refusal
from prespec_compiler.plan import Measure
from prespec_compiler.terms import show
from prespec_runtime.arrays import Floats, Indices, Mask, sums_by
from prespec_runtime.tables.evaluation import FIRST_FAULT
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Selection

_IMPOSSIBLE = 1e-6
_BANDS = 4


class Labels(NamedTuple):
    audited: Indices
    values: Floats
    rater_noise: Floats | None


def labels_of(call: Measure, selection: Selection) -> Labels:
    frame, rows = selection.frame, selection.rows
    given = []
    for rater in call.raters:
        value = frame.value(rater)
        frame.require_present(
            None if value.state is None else (value.state * (value.state >= FIRST_FAULT))[rows], rows, "human"
        )
        given.append(~value.absent[rows])
    has_label = np.logical_or.reduce(given)
    _require_matched(call, selection.frame)
    if call.audited:
        drawn = frame.value(call.audited)
        marked, terms = ((drawn.data != 0) & ~drawn.absent)[rows], [*call.raters, call.audited]
        remedy = "Label it. To leave out the rows that are hard to label would bias the estimate."
        selection.require(
            has_label | ~marked, terms, "this row was drawn for the audit, but has no human label", remedy
        )
        selection.require(
            marked | ~has_label, terms, "this row has a human label, but was not drawn", "Remove the label."
        )
    audited = np.flatnonzero(has_label)
    present = np.array([own[audited] for own in given])
    ratings = np.array([selection.numbers(rater, own)[audited] for rater, own in zip(call.raters, given, strict=True)])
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


def _require_matched(call: Measure, frame: Frame) -> None:
    """A label whose key a spreadsheet has changed would be lost, and the audit no longer the one that was drawn."""
    for name in (name for name in frame.ancestors(*call.raters) if name in frame.homes):
        table, lookup = frame.homes[name]
        if lookup is not None and not table.sources[name].spec.frozen:
            lost = table.values[name].is_not_null().to_numpy().copy()
            lost[lookup[lookup >= 0]] = False
            if len(rows := np.flatnonzero(lost)):
                message = f"no document has the key of {counted(len(rows), 'labelled row')}: {listing(table.row_names(rows[:8]))}"
                raise refusal(
                    Code.KEY, message, "Correct the key, or remove the row.", place=table.place(name, int(rows[0]))
                )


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


def probabilities(call: Measure, selection: Selection, audited: Indices, cluster: Indices | None) -> Floats:
    place, rows = selection.frame.base.sheet.file, len(selection.rows)
    if call.sample_size and not call.sample_size - len(selection.dropped) <= len(audited) <= call.sample_size:
        message = f"`audit random {call.sample_size}` cannot have produced {counted(len(audited), 'label')}"
        raise refusal(Code.VALUE, message, "Label every row that was drawn, and no other.", place=place)
    chance = declared_probabilities(call, selection) if call.probability else np.full(rows, len(audited) / rows)
    drawn = np.zeros(rows, bool)
    drawn[audited] = True
    message = "this row has an audit probability of 1, but no human label"
    selection.require(
        drawn | (chance < 1),
        [*filter(None, [call.probability]), *call.raters],
        message,
        "Label it, or correct the probability.",
    )
    machine = selection.numbers(call.machine)
    bands: list[tuple[str, Mask | slice]] = [("", slice(None))]
    if chance.min() < chance.max():
        band = np.searchsorted(np.quantile(chance, np.arange(1, _BANDS) / _BANDS), chance)
        for members in (band == at for at in np.unique(band)):
            ends = f"from {chance[members].min():.3g} to {chance[members].max():.3g}"
            bands.append((f", among the rows with a probability {ends}", members))
    bands.append((f", among the rows whose model label is above {machine.mean():.3g}", machine > machine.mean()))
    for among, members in bands:
        own, found = chance[members], int(drawn[members].sum())
        if len(own) and _tail(found, own, None if cluster is None else cluster[members]) < _IMPOSSIBLE:
            raise refusal(
                Code.VALUE,
                f"the audit probabilities cannot have produced {counted(found, 'label')}{among}",
                "Give the probabilities with which the rows were really drawn, and label every row that was.",
                place=place,
                reason=f"They lead to {own.sum():,.1f} on average.",
            )
    return chance


def _tail(found: int, chance: Floats, cluster: Indices | None) -> float:
    """Bernstein's bound on the chance of so large a gap. Whole clusters may have been drawn together."""
    sds, gap = np.sqrt(chance * (1 - chance)), abs(found - chance.sum())
    sds, largest = (sds, 1) if cluster is None else (sums_by(cluster, sds), int(np.bincount(cluster).max()))
    return 2 * math.exp(-(gap**2) / (2 * (sds @ sds + largest * gap / 3))) if gap > 1e-9 else 1.0
