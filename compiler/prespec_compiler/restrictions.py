"""`restrict` statements: bring each to one of the plan's shapes, or say why it has none."""

from fractions import Fraction
from typing import Any, NamedTuple

from msgspec.structs import replace

from prespec_compiler import literals
from prespec_compiler.clauses import Body, Clause
from prespec_compiler.cohorts import Cohort
from prespec_compiler.diagnostics import Code
from prespec_compiler.plan import Budget, Linear, Ordering, Restriction, Shape, Share, Smoothness
from prespec_compiler.terms import TAU, Apply, Constant, Term, exact_text, number, show, subterms
from prespec_grammar.syntax import Name

MAX_PARTS = 60
MAX_RESTRICTIONS = 1000
_ZERO, _ONE = number(0), number(1)
_FORMS = (
    "Write a comparison that is linear in `tau`, or one of `sum(a * abs(tau - c)) <= B`, "
    "`sum(((tau - c) / s)^2) <= B` and `count(tau != c) <= S`."
)
_CONVEX = "Bounds are certified only where an absolute value, a square or a count is alone, and is limited from above."


def restrictions_of(body: Body) -> list[Clause]:
    return [clause for clause in body.clauses if clause.keyword == "restrict"]


def lower_restrictions(body: Body, cohort: Cohort) -> tuple[Restriction, ...]:
    names: dict[str, Name] = {}
    lowered, clauses = [], restrictions_of(body)
    if len(clauses) > MAX_RESTRICTIONS:
        message = f"this analysis has {len(clauses):,} restrictions, and the limit is {MAX_RESTRICTIONS:,}"
        remedy = "Put the values in a column, and write one restriction for all rows or `per COLUMN`."
        body.findings.add(Code.LIMIT, message, clauses[MAX_RESTRICTIONS].label(), remedy=remedy)
        return ()
    for clause in clauses:
        name = clause.nodes["name"]
        if (first := names.setdefault(name.name, name)) is not name:
            body.findings.duplicate("restrictions", name, first.span)
        _check_company(clause, body, cohort)
        body.limit(clause, "c", lambda rate: rate >= 0, "a rate of 0 or more")
        try:
            shapes = _shapes(clause, bool(cohort.key) or not cohort.scope.complete)
        except _Unfit as unfit:
            message, reason, remedy = unfit.args
            body.findings.add(
                Code.RESTRICTION, message, clause.label(argument="relation"), reason=reason, remedy=remedy
            )
        else:
            lowered.append(
                Restriction(name.name, shapes, clause["column"] and clause["column"].name, clause["condition"])
            )
    return tuple(sorted(lowered, key=lambda restriction: restriction.name))


def _check_company(clause: Clause, body: Body, cohort: Cohort) -> None:
    dropping = next((other for other in cohort.clauses if other.form == "missing_drop"), None)
    if noisy := next(iter(body.all("benchmark")), body.one("noise")):
        reason = "There is no valid method for joint restrictions on effects that are also estimated with noise."
        remedy = "Use `box [LOW, HIGH]` without `noise`, or remove the restriction."
        body.refuse_pair("`restrict` needs an exact `box`", clause.label(), noisy.label(), reason, remedy)
    if dropping:
        reason = "A restriction on the whole cohort need not hold on the rows that are left."
        remedy = (
            "Remove `missing drop`, and give a unit with a blank end a wide box: `if known(low) then low else ...`."
        )
        body.refuse_pair("`restrict` cannot go with `missing drop`", clause.label(), dropping.label(), reason, remedy)


class _Unfit(Exception):
    """The message, the reason and the remedy."""


class _Part(NamedTuple):
    """A share of tau or, with a curve (φ, slope, offset), of φ(slope * tau + offset)."""

    share: Share
    curve: tuple[Any, Term, Term] | None = None


class _Sum(NamedTuple):
    parts: list[_Part]
    constant: Term


def _shapes(clause: Clause, has_key: bool) -> tuple[Shape, ...]:
    if clause.form == "restrict_smooth":
        return (Smoothness(clause["x"], exact_text(Fraction(clause["c"] or 0))),)
    if clause.form != "restrict":
        return (Ordering(clause["x"], clause.form == "restrict_increasing"),)
    relation = clause["relation"]
    if relation is None:
        return ()
    if not _has_tau(relation):
        raise _Unfit("this restriction does not involve `tau`", "", "To choose rows, put `where` in the cohort.")
    if not has_key and any(isinstance(part, Apply) and part.op == "[]" for part in subterms(relation)):
        raise _Unfit('`tau["id"]` needs a key', "", "Add `key COLUMN` to the table that the cohort starts from.")
    match relation:
        case Apply("between", (value, low, high)) if not _has_tau(low) and not _has_tau(high):
            return (_bounded(_expand(value), low, high),)
        case Apply("between", (value, low, high)):
            return _at_most(low, value), _at_most(value, high)
        case Apply("<=", (small, large)) | Apply(">=", (large, small)):
            return (_at_most(small, large),)
        case Apply("==", (left, right)):
            return (_bounded(_expand(Apply("-", (left, right))), _ZERO, _ZERO),)
        case Apply("<" | ">" | "!=" as op):
            reason = "The effects that it allows would not form a closed set, so a bound might not be attained."
            raise _Unfit(f"a restriction cannot use `{op}`", reason, "Use `<=`, `>=` or `==`.")
    raise _Unfit("a restriction is one comparison", "", "Give each comparison its own `restrict` line.")


def _at_most(small: Term, large: Term) -> Shape:
    return _bounded(_expand(Apply("-", (small, large))), None, _ZERO)


def _bounded(value: _Sum, low: Term | None, high: Term) -> Shape:
    parts, high = value.parts, _plus(high, value.constant, "-")
    if not any(part.curve for part in parts):
        return Linear(tuple(part.share for part in parts), low and _plus(low, value.constant, "-"), high)
    share, curve = parts[0]
    if len(parts) > 1 or curve is None:
        raise _Unfit("this mixes a non-linear part with other parts", _CONVEX, _FORMS)
    if low is not None or _sign(share.outside) * _sign(share.inside) < 0:
        raise _Unfit("this limits a non-linear part from below", _CONVEX, _FORMS)
    if share.of == "own":
        raise _Unfit(
            "a non-linear part must stand inside `sum(...)`", "", "For each unit, write `tau in [c - b, c + b]`."
        )
    return Budget(curve[0], share, curve[1], curve[2], high)


def _expand(term: Term) -> _Sum:
    """The term as a constant and shares of tau. Constants may vary by row, and may hold sums and means of columns."""
    if not _has_tau(term):
        return _Sum([], term)
    match term:
        case Apply("[]", (_, Constant(value=key))):
            return _Sum([_Part(Share("unit", _ONE, _ONE, key))], _ZERO)
        case Apply("+" | "-" as op, (left, right)):
            first, second = _expand(left), _expand(right)
            added = second if op == "+" else _scaled(second, "*", Apply("negate", (_ONE,)))
            if len(first.parts) + len(added.parts) > MAX_PARTS:
                raise _Unfit(f"this has more than {MAX_PARTS} parts", "", "Use `sum(a * tau)`, with `a` a column.")
            return _Sum(first.parts + added.parts, _plus(first.constant, second.constant, op))
        case Apply("negate", (value,)):
            return _scaled(_expand(value), "*", Apply("negate", (_ONE,)))
        case Apply("*" | "/" as op, (value, factor)) if not _has_tau(factor):
            return _scaled(_expand(value), op, factor)
        case Apply("*", (factor, value)) if not _has_tau(factor):
            return _scaled(_expand(value), "*", factor)
        case Apply("sum" | "mean" as op, (value,)):
            return _aggregated(op, _expand(value), term)
        case Apply("abs", (value,)):
            return _curved("abs", value, term)
        case Apply("^", (value, power)) if literals.constant_value(power) == 2:
            return _curved("square", value, term)
        case Apply("count", (Apply("!=", sides),)):
            return _aggregated("sum", _curved("count", Apply("-", sides), term), term)
        case Apply():
            raise _Unfit(f"`{show(term)}` is not linear in `tau`", "", _FORMS)
    return _Sum([_Part(Share("own", _ONE, _ONE))], _ZERO)


def _aggregated(op: Any, inner: _Sum, whole: Term) -> _Sum:
    if any(part.share.of != "own" for part in inner.parts):
        raise _Unfit(f"`{show(whole)}` has `tau` under two sums or keys", "", "Take the inner one outside.")
    parts = [_Part(Share(op, _ONE, part.share.outside), part.curve) for part in inner.parts]
    return _Sum(parts, _ZERO if inner.constant == _ZERO else Apply(op, (inner.constant,)))


def _curved(phi: str, value: Term, whole: Term) -> _Sum:
    inner = _expand(value)
    if len(inner.parts) > 1 or inner.parts[0].curve or inner.parts[0].share.of != "own":
        remedy = f"{_FORMS} For `abs(x) <= b`, write `x in [-b, b]`."
        raise _Unfit(f"in `{show(whole)}`, only each unit's own `tau` can stand, once", "", remedy)
    return _Sum([_Part(Share("own", _ONE, _ONE), (phi, inner.parts[0].share.outside, inner.constant))], _ZERO)


def _scaled(value: _Sum, op: str, factor: Term) -> _Sum:
    def scale(term: Term) -> Term:
        return term if term == _ZERO else factor if (term, op) == (_ONE, "*") else Apply(op, (term, factor))

    parts = [part._replace(share=replace(part.share, outside=scale(part.share.outside))) for part in value.parts]
    return _Sum(parts, scale(value.constant))


def _plus(left: Term, right: Term, op: str) -> Term:
    return left if right == _ZERO else Apply(op, (left, right))


def _sign(term: Term) -> int:
    """-1 if the term is plainly negative where its columns are positive. The data decide the rest."""
    if (value := literals.constant_value(term)) is not None:
        return -1 if value < 0 else 1
    if isinstance(term, Apply) and term.op in ("*", "/"):
        return _sign(term.args[0]) * _sign(term.args[1])
    return -_sign(term.args[0]) if isinstance(term, Apply) and term.op == "negate" else 1


def _has_tau(term: Term) -> bool:
    return TAU in subterms(term)
