"""Where stored results differ from fresh ones.

A float may be off by the tolerance, relative to itself or to its interval's width. An exact bound, or a number that the
plan declares, may not.
"""

import math
from collections.abc import Iterator
from typing import Any

TOLERANCE = 1e-6
_DECLARED = {"error_rate", "target", "epsilon"}
_BOUNDS = {"lower", "upper", "regret"}
_IN_THE_INTERVALS_UNITS = {*_BOUNDS, "estimate", "se", "risk", "loss", "radius", "spread", "shift"}


def differences(written: Any, fresh: Any, path: str = "", scale: float = 0.0, *, exact: bool = False) -> Iterator[str]:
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
            yield from differences(written[key], fresh[key], f"{path}.{key}", scale, exact=exact)
    elif isinstance(written, list) and isinstance(fresh, list) and len(written) == len(fresh):
        for index, (one, other) in enumerate(zip(written, fresh, strict=True)):
            yield from differences(one, other, f"{path}.{index}", scale, exact=exact)
    elif isinstance(written, dict | list) or isinstance(fresh, dict | list):
        yield f"`{path[1:] or 'the top level'}` has other entries than it should"
    elif isinstance(written, bool) != isinstance(fresh, bool) or not _agree(written, fresh, path, scale, exact):
        yield f"`{path[1:]}` is {str(written)[:80]}, and should be {str(fresh)[:80]}"


def _agree(written: Any, fresh: Any, path: str, scale: float, exact: bool) -> bool:
    key = path.rpartition(".")[2]
    word = key.rpartition("_")[2]
    if not (isinstance(written, float) and isinstance(fresh, float)) or key in _DECLARED or (exact and word in _BOUNDS):
        return bool(written == fresh)
    # A share or a critical value does not grow with the outcome's units, so neither may its tolerance.
    scale = scale if word in _IN_THE_INTERVALS_UNITS else min(scale, 1.0)
    return math.isclose(written, fresh, rel_tol=TOLERANCE, abs_tol=TOLERANCE * scale)
