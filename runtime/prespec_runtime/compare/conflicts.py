"""Refuse restrictions that no effects meet: name a minimal set that conflicts, and how little would mend it."""

from bisect import bisect_left
from decimal import Decimal
from typing import Literal

from gmpy2 import mpq

from prespec_compiler.diagnostics import Code, PrespecError, listing, refusal
from prespec_compiler.plan import Ordering, Restriction, Smoothness
from prespec_runtime.checker.box import Box
from prespec_runtime.compare.assembly import assemble
from prespec_runtime.compare.rows import Row
from prespec_runtime.solver.feasibility import find_point

Status = Literal["met", "empty", "unknown"]
_MOST_MENDED = 6
_MENDS: dict[type, str] = {
    Ordering: "let each step of {} go the wrong way by {:f}",
    Smoothness: "raise the rate of {} by {:f}",
}


def explain(
    analysis: str, restrictions: tuple[Restriction, ...], box: Box, rows: list[list[Row]], place: str
) -> PrespecError:
    names, everything = [restriction.name for restriction in restrictions], dict(enumerate(rows))
    if _status(box, everything) == "unknown":
        return refusal(
            Code.CONFLICT,
            f"feasibility is not certified for the restrictions {listing(names)} of `{analysis}`",
            "Loosen an ellipsoid or a count a little.",
            place=place,
            reason="No effects were found that meet them all exactly, and no proof that there are none.",
        )
    conflict, minimal = everything, True
    for statement in everything:
        status = _status(box, rest := {other: conflict[other] for other in conflict if other != statement})
        conflict, minimal = rest if status == "empty" else conflict, minimal and status != "unknown"
    mends = {statement: _least_loosening(box, conflict, statement) for statement in list(conflict)[:_MOST_MENDED]}
    options = [
        _MENDS.get(type(restrictions[statement].shapes[0]), "loosen {} by {:f}").format(f"`{names[statement]}`", amount)
        for statement, amount in mends.items()
        if amount is not None
    ]
    remedy = listing(["Remove one", *options], "", "or") + "."
    statement, amount = next(iter(mends.items()))
    if amount is not None and _status(box, _loosened(everything, statement, amount)) == "empty":
        remedy += " The other restrictions may then need mending too."
    named = listing([names[statement] for statement in conflict], most=30)
    return refusal(
        Code.CONFLICT,
        f"no effects in the box of `{analysis}` meet {named}{' together' * (len(conflict) > 1)}",
        remedy,
        place=place,
        reason="Over an empty set, every claim would be true."
        + " None of these can be left out of the conflict." * (minimal and len(conflict) > 1),
    )


def _status(box: Box, rows: dict[int, list[Row]]) -> Status:
    if (assembly := assemble(box, rows)) is None:
        return "empty"
    found = None if assembly.problem is None else find_point(assembly.problem)
    return found if isinstance(found, str) else "met"


def _loosened(rows: dict[int, list[Row]], statement: int, amount: Decimal) -> dict[int, list[Row]]:
    step = mpq(*amount.as_integer_ratio())
    return rows | {
        statement: [
            row._replace(
                floor=None if row.floor is None else row.floor - step * row.give,
                ceiling=None if row.ceiling is None else row.ceiling + step * row.give,
            )
            for row in rows[statement]
        ]
    }


def _least_loosening(box: Box, rows: dict[int, list[Row]], statement: int) -> Decimal | None:
    """The least amount, to three digits and rounded up, by which moving each of the statement's limits is enough."""

    def mends(amount: Decimal) -> bool:
        return _status(box, _loosened(rows, statement, amount)) == "met"

    powers = range(-40, 88)
    if (found := bisect_left(powers, True, key=lambda power: mends(Decimal(1).scaleb(power)))) == len(powers):
        return None
    amounts = [Decimal(digits).scaleb(powers[found] - 3).normalize() for digits in range(100, 1001)]
    return amounts[bisect_left(amounts, True, hi=len(amounts) - 1, key=mends)]
