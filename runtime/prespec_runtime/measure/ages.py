"""The age of the labels, under a rate of drift.

The audit describes a mixture of the distributions of all the documents' times. The one of a periods ago is within
rate × (a + N) of the one N periods ahead, in total variation. That distance is convex, so the mixture is within
rate × (mean age + N).
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from prespec_compiler.plan import Drift, Measure
from prespec_compiler.terms import Column
from prespec_runtime.arrays import Indices
from prespec_runtime.results.finding import Assumption
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Selection

DAYS = {
    "hour": 1 / 24,
    "day": 1.0,
    "week": 7.0,
    "fortnight": 14.0,
    "month": 365.25 / 12,
    "quarter": 365.25 / 4,
    "year": 365.25,
    "decade": 3652.5,
}


class Clock(NamedTuple):
    """The column that gives each document's time, and the length of a period in that column's units."""

    column: str
    period_length: float
    has_dates: bool


def clock_of(call: Measure, frame: Frame) -> Clock | None:
    """The dates of `monitor` or else of `cutoff`; failing those, a `monitor` of numbers.

    The numbers' unit is the column's name, which must be the period or, like the period, a unit of the calendar.
    """
    if call.drift.period is None:
        return None

    period = _singular(call.drift.period)
    for column in time_columns(call):
        if period in DAYS and frame.type_of(Column(column)) == "date":
            return Clock(column, DAYS[period], has_dates=True)
    for column in time_columns(call):
        if frame.type_of(Column(column)) == "date":
            continue
        unit = _singular(column)
        if unit == period:
            return Clock(column, 1.0, has_dates=False)
        if unit in DAYS and period in DAYS:
            return Clock(column, DAYS[period] / DAYS[unit], has_dates=False)
    return None


def time_columns(call: Measure) -> list[str]:
    columns = []
    if call.monitor:
        columns.append(call.monitor[0])
    if call.cutoff:
        columns.append(call.cutoff[1])
    return columns


def one_period(period: str) -> Assumption:
    """What must hold where there is no clock."""
    meaning = (
        f"No `monitor` or `cutoff` column says how many periods of `{period}` old a label is, so each counts as new. "
        "Older ones would need a wider interval."
    )
    return Assumption("all the documents are of one period", meaning, because=None)


def _singular(name: str) -> str:
    return name.lower().removesuffix("s")


class Times(NamedTuple):
    """The total weight of the rows whose time is known, the weighted mean of those times, and the latest."""

    mass: Fraction
    mean: float
    latest: float

    def plus(self, other: "Times") -> "Times":
        mass = self.mass + other.mass
        mean = self.mean + float(other.mass / mass) * (other.mean - self.mean)
        return Times(mass, mean, max(self.latest, other.latest))


def times_of(clock: Clock, selection: Selection, members: Indices | slice) -> Times | None:
    """None if no member with a weight has a time."""
    value = selection.frame.value(Column(clock.column))
    rows = selection.rows[members]
    weights = selection.weights[members] * ~value.absent[rows]
    if not weights.any():
        return None

    times = value.data[rows]
    mass = selection.mass * Fraction(float(weights.sum()))
    return Times(mass, float(np.average(times, weights=weights)), float(times[weights > 0].max()))


def epsilon_at(drift: Drift, mean_age: float) -> float:
    """The declared size of the drift, with what a rate adds for labels of this mean age."""
    size = float(Fraction(drift.size))
    return min(1.0, size + float(Fraction(drift.rate)) * mean_age) if drift.rate else size


def with_age(accrued: float, bound: Callable[[float], float]) -> Callable[[float], float]:
    """A bound as a function of further drift, for labels that have `accrued` some already."""
    return lambda epsilon: bound(min(1.0, accrued + epsilon))
