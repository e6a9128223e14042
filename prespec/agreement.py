"""Where stored results differ from fresh ones.

A float may be off by the tolerance, relative to itself or to its interval's width. An exact bound, or a number that the
plan declares, may not.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gmpy2 import mpq

TOLERANCE = 1e-6
_DECLARED = {"error_rate", "target", "epsilon"}
_BOUNDS = {"lower", "upper", "regret"}
_FRACTIONS = {"exact_lower": "lower", "exact_upper": "upper"}
_FRACTION = re.compile("-?[0-9]+(/[1-9][0-9]*)?")
_IN_THE_INTERVALS_UNITS = {*_BOUNDS, "estimate", "se", "risk", "loss", "radius", "spread", "shift", "refitted"}


class Difference(NamedTuple):
    path: tuple[str, ...]
    written: Any
    fresh: Any
    is_slight: bool = False
    """Whether it is an exact bound that differs by less than the tolerance."""

    @property
    def place(self) -> str:
        return ".".join(self.path) or "the top level"

    def __str__(self) -> str:
        if isinstance(self.written, dict | list) or isinstance(self.fresh, dict | list):
            return f"in results.json, `{self.place}` has other entries than a new run gives"
        return (
            f"in results.json, `{self.place}` is {str(self.written)[:80]}, and a new run gives {str(self.fresh)[:80]}"
        )


def differences(
    written: Any, fresh: Any, path: tuple[str, ...] = (), scale: float = 0.0, *, exact: bool = False
) -> Iterator[Difference]:
    if isinstance(written, dict) and isinstance(fresh, dict) and written.keys() == fresh.keys():
        exact = (
            exact
            or fresh.get("grade") == "exact"
            or fresh.get("exact_upper") is not None
            or fresh.get("rests_on") is not None
        )
        for key in ("half_width", "upper"):
            if isinstance(fresh.get(key), float) and isinstance(fresh.get("lower", 0.0), float):
                scale = abs(fresh[key] - fresh.get("lower", 0.0))
        for key in fresh:
            if key in _FRACTIONS and written[key] != fresh[key]:
                is_slight = _is_near(written[key], fresh.get(_FRACTIONS[key]), scale)
                yield Difference((*path, key), written[key], fresh[key], is_slight)
            else:
                yield from differences(written[key], fresh[key], (*path, key), scale, exact=exact)
    elif isinstance(written, list) and isinstance(fresh, list) and len(written) == len(fresh):
        for index, (one, other) in enumerate(zip(written, fresh, strict=True)):
            yield from differences(one, other, (*path, str(index)), scale, exact=exact)
    elif isinstance(written, float) and isinstance(fresh, float):
        yield from _between_floats(written, fresh, path, scale, exact)
    elif isinstance(written, bool) != isinstance(fresh, bool) or written != fresh:
        yield Difference(path, written, fresh)


def _is_near(fraction: Any, bound: Any, scale: float) -> bool:
    """Whether a bound's fraction is left out, or is that bound to the tolerance."""
    if fraction is None:
        return True
    if not (isinstance(fraction, str) and _FRACTION.fullmatch(fraction) and isinstance(bound, float)):
        return False
    return bool(abs(mpq(fraction) - bound) <= TOLERANCE * max(abs(bound), scale))


def _between_floats(
    written: float, fresh: float, path: tuple[str, ...], scale: float, exact: bool
) -> Iterator[Difference]:
    if written == fresh:
        return

    word = path[-1].rpartition("_")[2]
    # A share or a critical value does not grow with the outcome's units, so neither may its tolerance.
    scale = scale if word in _IN_THE_INTERVALS_UNITS else min(scale, 1.0)
    if path[-1] in _DECLARED or not math.isclose(written, fresh, rel_tol=TOLERANCE, abs_tol=TOLERANCE * scale):
        yield Difference(path, written, fresh)
    elif exact and word in _BOUNDS:
        yield Difference(path, written, fresh, is_slight=True)
