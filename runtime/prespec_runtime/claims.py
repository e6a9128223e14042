"""A claim is supported if it holds over the whole interval, refuted if it holds nowhere in it, and else undecided."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from prespec_compiler.plan import Claim
from prespec_runtime.results.study import Verdict

_HALVINGS = 20


def decide(claim: Claim, lower: Any, upper: Any) -> tuple[Verdict, tuple[Fraction | None, Fraction | None]]:
    """The verdict, from floats or exact numbers, and the value at which each end would undo it, if there is one."""
    numbers = [Fraction(number) for number in claim.numbers]
    low: Fraction | None
    high: Fraction | None
    match claim.relation:
        case "beats":
            low, high, strict = None, -numbers[0], True
        case "best":
            low, high, strict = None, Fraction(0), False
        case "matches":
            low, high, strict = -numbers[0], numbers[0], False
        case "above":
            low, high, strict = numbers[0], None, True
        case "below":
            low, high, strict = None, numbers[0], True
        case "within":
            low, high, strict = numbers[0], numbers[1], False

    def ordered(smaller: Any, larger: Any) -> bool:
        return smaller is None or larger is None or bool(smaller < larger or (smaller == larger and not strict))

    if ordered(low, lower) and ordered(upper, high):
        return "supported", (low, high)
    if not ordered(lower, high):
        return "refuted", (high, None)
    if not ordered(low, upper):
        return "refuted", (None, low)
    return "undecided", (None, None)


class Reach(NamedTuple):
    """An interval, and the core that would remain of it without noise."""

    lower: float
    core_lower: float
    core_upper: float
    upper: float


def narrowing(claim: Claim, rivals: Sequence[Reach]) -> tuple[float, Verdict]:
    """The greatest share of the noise with which an open claim would be decided, if the cores stayed, and that verdict.

    The verdict is `undecided` if the cores leave it open. A claim about several rivals is read from their greatest ends.
    """

    def verdict(share: float) -> Verdict:
        lower = max(one.core_lower + share * (one.lower - one.core_lower) for one in rivals)
        return decide(claim, lower, max(one.core_upper + share * (one.upper - one.core_upper) for one in rivals))[0]

    decided, still_open = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (decided + still_open) / 2
        decided, still_open = (decided, middle) if verdict(middle) == "undecided" else (middle, still_open)
    return decided, verdict(decided)
