"""A claim is supported if it holds over the whole interval, refuted if it holds nowhere in it, and else undecided."""

from fractions import Fraction
from typing import Any

from prespec_compiler.plan import Claim
from prespec_runtime.results.study import Verdict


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
