"""Numbers for reading. An interval is rounded outward, so that what is printed is never narrower than the truth."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from prespec_runtime.results import Bounded, ClaimResult

_DIGITS = 3
_PRECISION = 40


class Shown(str):
    """A number or an interval as it is printed. `values` has the unrounded number, or the two ends."""

    values: tuple[float, ...]

    def __new__(cls, text: str, *values: float) -> "Shown":
        shown = super().__new__(cls, text)
        shown.values = values
        return shown


def count(value: int) -> str:
    return Shown(f"{value:,}", value)


def plain(value: float | None, digits: int = _DIGITS, rounding: str = ROUND_HALF_EVEN) -> str:
    if value is None:
        return ""
    number = Decimal(repr(value))
    place = min(0, _place(number, digits)) if abs(value) < 1e9 else _place(number, digits)
    return Shown(_spell(_rounded(number, place, rounding)), value)


def at_most(value: float | None) -> str:
    return plain(value, rounding=ROUND_CEILING)


def at_least(value: float | None) -> str:
    return plain(value, rounding=ROUND_FLOOR)


def percent(share: float, rounding: str = ROUND_HALF_EVEN) -> str:
    rounded = Context(prec=_DIGITS, rounding=rounding).create_decimal(repr(share))
    return Shown(_spell(rounded.scaleb(2).normalize()) + "%", share)


def confidence(error_rate: float) -> str:
    rate = Context(prec=_DIGITS, rounding=ROUND_CEILING).create_decimal(repr(error_rate))
    return _spell((100 - 100 * rate).normalize()) + "%"


def ends(of: Bounded | ClaimResult) -> tuple[str, str]:
    """Both ends to the same place, which is set by the width. An end is never rounded to zero."""
    low, high = _decimal(of.lower, of.exact_lower, ROUND_FLOOR), _decimal(of.upper, of.exact_upper, ROUND_CEILING)
    finite = [end for end in (low, high) if end.is_finite()] or [Decimal(1)]
    size = max(map(abs, finite))
    place = max(_place(finite[-1] - finite[0] or size, _DIGITS), _place(size, 12))
    return _spell(_rounded(low, place, ROUND_FLOOR)), _spell(_rounded(high, place, ROUND_CEILING))


def between(lower: float, upper: float) -> tuple[str, str]:
    return ends(Bounded(lower=lower, upper=upper))


def beside(value: float, se: float) -> str:
    """To the second digit of its standard error."""
    number = Decimal(repr(value))
    place = max(_place(Decimal(repr(se or value)), 2), _place(number, 12))
    return Shown(_spell(_rounded(number, place, ROUND_HALF_EVEN)), value)


def interval(lower: float, upper: float) -> str:
    return bounds(Bounded(lower=lower, upper=upper))


def bounds(of: Bounded) -> str:
    return Shown(" to ".join(ends(of)), of.lower, of.upper)


def in_full(value: Decimal | float) -> str:
    return _spell(Decimal(str(value)).normalize())


def _decimal(value: float, fraction: str | None, rounding: str) -> Decimal:
    if fraction is None:
        return Decimal(repr(value))
    numerator, _, denominator = fraction.partition("/")
    return Context(prec=_PRECISION, rounding=rounding).divide(Decimal(numerator), Decimal(denominator or 1))


def _place(number: Decimal, digits: int) -> int:
    return number.adjusted() - digits + 1 if number and number.is_finite() else 0


def _rounded(number: Decimal, place: int, rounding: str) -> Decimal:
    if not number or not number.is_finite():
        return number.normalize()
    place = number.adjusted() - 1 if number.adjusted() <= place else place
    return number.quantize(Decimal(1).scaleb(place), rounding, Context(prec=2 * _PRECISION))


def _spell(number: Decimal) -> str:
    if math.isinf(number):
        text = "∞" if number > 0 else "-∞"
    elif not number:
        text = "0"
    else:
        text = f"{number:,f}" if -6 < number.adjusted() < 9 else f"{number.normalize():e}".replace("e+", "e")
    return text.replace("-", "−")
