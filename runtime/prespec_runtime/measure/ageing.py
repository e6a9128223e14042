"""How an audit's interval widens as it grows old, and when it passes its target."""

import datetime
from collections.abc import Callable

import numpy as np

from prespec_runtime.results.measure import Ageing

_DAYS = {"day": 1, "week": 7, "month": 365.25 / 12, "quarter": 365.25 / 4, "year": 365.25}


def ageing(
    half_width: Callable[[float], float],
    rate: float,
    period: str,
    read_at: float,
    target: float | None,
    audited_on: datetime.date | None,
) -> Ageing:
    """`half_width` takes ε."""
    lapse = None
    if target is not None and half_width(1.0) > target:
        met, missed = 0.0, 1.0
        for _ in range(45 if half_width(0.0) <= target else 0):
            middle = (met + missed) / 2
            met, missed = (middle, missed) if half_width(middle) <= target else (met, middle)
        lapse = met / rate
    horizon = min(1 / rate, 1.25 * max(read_at, lapse or 0, 1))
    curve = [
        (periods, width)
        for periods in np.linspace(0, horizon, 21).tolist()
        if (width := half_width(rate * periods)) < np.inf
    ]
    days = lapse * _DAYS[period] if lapse is not None and period in _DAYS else np.inf
    on = (
        audited_on + datetime.timedelta(int(days))
        if audited_on and days < (datetime.date.max - audited_on).days
        else None
    )
    return Ageing(period, curve, lapse, on.isoformat() if on else None)
