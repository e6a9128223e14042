"""How an audit's interval widens as it grows old, and when it passes its target."""

import datetime
from collections.abc import Callable

import numpy as np

from prespec_runtime.measure.ages import Clock
from prespec_runtime.results.measure import Ageing
from prespec_runtime.tables.table import EPOCH

_BISECTIONS = 45
_POINTS = 21


def ageing(
    half_width: Callable[[float], float], rate: float, period: str, read_at: float, target: float | None
) -> Ageing:
    """The half-width against the periods since the latest document. `half_width` takes the drift since then."""
    lapses_after = None
    if target is not None and half_width(1.0) > target:
        lapses_after = _greatest_drift(half_width, target) / rate

    horizon = min(1 / rate, 1.25 * max(read_at, lapses_after or 0, 1))
    curve = [(periods, half_width(rate * periods)) for periods in np.linspace(0, horizon, _POINTS).tolist()]
    finite = [(periods, width) for periods, width in curve if width < np.inf]
    return Ageing(period, finite, lapses_after, lapses_on=None)


def _greatest_drift(half_width: Callable[[float], float], target: float) -> float:
    """The most drift under which the target is still met, or 0 if it never is."""
    if half_width(0.0) > target:
        return 0.0

    met, missed = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (met + missed) / 2
        met, missed = (middle, missed) if half_width(middle) <= target else (met, middle)
    return met


def date_after(periods: float, latest: float, clock: Clock) -> str | None:
    """The date so many periods after the `latest`, if the calendar has one."""
    day = int(latest + periods * clock.period_length)
    if not clock.has_dates or day > (datetime.date.max - EPOCH).days:
        return None
    return (EPOCH + datetime.timedelta(day)).isoformat()
