"""The geometry of figures. Positions are percentages, so a figure fits any width while its text keeps its size."""

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from prespec_reports import numbers

_LETTERS = 32
"""How many letters fit along the narrowest axis."""
_SPOKEN = 5


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        """The position of a value. One that is unbounded is at the edge."""
        return round(100 * min(1.0, max(0.0, (value - self.low) / (self.high - self.low))), 2)


def axis(label: str, values: Iterable[float | None]) -> Axis:
    """An axis that covers the finite values, with up to five round ticks."""
    finite = [value for value in values if value is not None and math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    margin = 0.06 * (high - low) if high - low > 1e-9 * max(abs(low), abs(high), 1e-200) else abs(high) / 10 or 1.0
    low, high = low - margin, high + margin
    power = Decimal(repr(high - low)).adjusted() - 1
    ticks: list[Decimal] = []
    for step in (Decimal(multiple).scaleb(power) for multiple in (2, 5, 10, 20, 50, 100)):
        multiples = range(math.ceil(low / float(step)), math.floor(high / float(step)) + 1)
        ticks = [index * step for index in multiples] or ticks[:1]
        labels = [numbers.in_full(tick) for tick in ticks]
        if len(ticks) <= 1 or (
            len(ticks) <= 5 and (2 + max(map(len, labels))) * (high - low) <= _LETTERS * float(step)
        ):
            break
    return Axis(label, low, high, list(zip(map(float, ticks), labels, strict=True)))


class Bar(NamedTuple):
    """One interval. `behind` is a wider one to draw faintly beneath it, and `note` says in words what the colour does."""

    label: str
    lower: float
    upper: float
    point: float | None
    text: str
    note: str = ""
    strong: bool = True
    behind: tuple[float, float] | None = None


class Forest(NamedTuple):
    title: str
    caption: str
    axis: Axis
    bars: list[Bar]
    reference: float | None
    number: int = 0


def forest(title: str, caption: str, label: str, bars: list[Bar], reference: float | None = 0.0) -> Forest:
    values = [value for bar in bars for value in (bar.lower, bar.upper, bar.point, *(bar.behind or ()))]
    return Forest(title, caption, axis(label, [*values, reference]), bars, reference)


class Curve(NamedTuple):
    label: str
    points: list[tuple[float, float]]
    dots: bool = False


class Plot(NamedTuple):
    """Curves are told apart by their dashes and by the legend, and not by colour alone."""

    title: str
    caption: str
    x: Axis
    y: Axis
    curves: list[Curve]
    number: int = 0


def plot(title: str, caption: str, x_label: str, y_label: str, curves: list[Curve]) -> Plot:
    points = [point for curve in curves for point in curve.points]
    return Plot(title, caption, axis(x_label, (x for x, _ in points)), axis(y_label, (y for _, y in points)), curves)


def described(figure: Plot) -> str:
    """A plot in words, for a reader who cannot see it."""

    def course(curve: Curve) -> str:
        some = curve.points[:: -(-len(curve.points) // _SPOKEN) or 1]
        spoken = some + curve.points[-1:] * (some[-1:] != curve.points[-1:])
        return f"{curve.label}: {'; '.join(f'{numbers.plain(y, 2)} at {numbers.plain(x, 2)}' for x, y in spoken)}."

    return " ".join([f"{figure.y.label} against {figure.x.label}.", *map(course, figure.curves)])
