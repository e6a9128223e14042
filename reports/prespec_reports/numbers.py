"""Numbers for reading. An interval is rounded outward, so that what is printed is never narrower than the truth."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from prespec_runtime.claims import decide
from prespec_runtime.results.compare import Bounded
from prespec_runtime.results.study import ClaimResult

_DIGITS = 3
_MOST_DIGITS = 20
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


def against(value: float, limit: float) -> str:
    """Rounded up, with the digits that keep it on its own side of the limit."""
    number, most = Decimal(repr(value)), Decimal(repr(limit))
    digits = _DIGITS
    while number <= most < _rounded(number, _place(number, digits), ROUND_CEILING):
        digits += 1
    return plain(value, digits, ROUND_CEILING)


def inward(lower: float, upper: float) -> str:
    """For a range that is reached or ruled out, and so must not be printed wider than it is."""
    low, high = Decimal(repr(lower)), Decimal(repr(upper))
    place = _place_of(low, high)
    ends = sorted([_rounded(low, place, ROUND_CEILING), _rounded(high, place, ROUND_FLOOR)])
    return Shown(" to ".join(map(_spell, ends)), lower, upper)


def percent(share: float, rounding: str = ROUND_HALF_EVEN) -> str:
    rounded = Context(prec=_DIGITS, rounding=rounding).create_decimal(repr(share))
    return Shown(_spell(rounded.scaleb(2).normalize()) + "%", share)


def confidence(error_rate: float) -> str:
    rate = Context(prec=_DIGITS, rounding=ROUND_CEILING).create_decimal(repr(error_rate))
    return _spell((100 - 100 * rate).normalize()) + "%"


def ends(of: Bounded | ClaimResult) -> tuple[str, str]:
    """Both ends to the same place, which is set by the width. An end is never rounded to zero.

    A claim's ends get the further digits that a reader needs to reach its verdict from them.
    """
    low, high = _decimal(of.lower, of.exact_lower, ROUND_FLOOR), _decimal(of.upper, of.exact_upper, ROUND_CEILING)
    first = _place_of(low, high)
    for place in range(first, first - _MOST_DIGITS, -1):
        shown = _rounded(low, place, ROUND_FLOOR), _rounded(high, place, ROUND_CEILING)
        if isinstance(of, Bounded) or decide(of.claim, *shown)[0] == of.verdict:
            break
    return _spell(shown[0]), _spell(shown[1])


def between(lower: float, upper: float) -> tuple[str, str]:
    return ends(Bounded(lower=lower, upper=upper))


def beside(value: float | None, lower: float, upper: float) -> str:
    """An estimate, to the same place as its interval."""
    if value is None or not math.isfinite(upper - lower):
        return plain(value)
    place = _place_of(Decimal(repr(lower)), Decimal(repr(upper)))
    return Shown(_spell(_rounded(Decimal(repr(value)), place, ROUND_HALF_EVEN)), value)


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


def _place_of(low: Decimal, high: Decimal) -> int:
    finite = [end for end in (low, high) if end.is_finite()] or [Decimal(1)]
    size = max(map(abs, finite))
    width = finite[-1] - finite[0]

    # One number, rounded outward to the two floats beside it, has no width to set the place by.
    is_one_number = abs(width) <= 2 * math.ulp(size)
    return max(_place(size if is_one_number else width, _DIGITS), _place(size, 12))


def _place(number: Decimal, digits: int) -> int:
    return number.adjusted() - digits + 1 if number and number.is_finite() else 0


def _rounded(number: Decimal, place: int, rounding: str) -> Decimal:
    if not number or not number.is_finite():
        return number.normalize()
    place = min(place, number.adjusted())
    return number.quantize(Decimal(1).scaleb(place), rounding, Context(prec=2 * _PRECISION))


def _spell(number: Decimal) -> str:
    if math.isinf(number):
        text = "∞" if number > 0 else "-∞"
    elif not number:
        text = "0"
    else:
        text = f"{number:,f}" if -6 < number.adjusted() < 9 else f"{number.normalize():e}".replace("e+", "e")
    return text.replace("-", "−")
