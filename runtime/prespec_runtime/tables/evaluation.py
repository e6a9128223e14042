"""Evaluate a term on every row, in floats or in exact rationals.

A blank or a fault such as a division by zero is carried beside the value, and matters only on a row that is needed.
A comparison or `mod` jumps, so that rounding could flip it: its operands are always worked out exactly.
"""

import datetime
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import Let
from prespec_compiler.terms import Apply, Column, Constant, Term, columns_of, show
from prespec_runtime.arrays import Array, Mask
from prespec_runtime.exact import MAX_DENOMINATOR_BITS
from prespec_runtime.tables.ids import plain_id
from prespec_runtime.tables.table import EPOCH

FIRST_FAULT = 2**20
"""A row's state is 0, a blank's cause below this, or a fault's from here up. The greater state wins."""

_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_TOTAL: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negate": operator.neg,
    "abs": np.abs,
    "and": np.minimum,
    "or": np.maximum,
    "not": lambda x: 1 - x,
    "min": lambda *xs: reduce(np.minimum, xs),
    "max": lambda *xs: reduce(np.maximum, xs),
}
_FUNCTIONS = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "^": np.power}
as_rationals = np.frompyfunc(lambda x: mpq(Fraction(repr(x))), 1, 1)
_bits = np.frompyfunc(lambda x: max(x.numerator.bit_length(), x.denominator.bit_length()), 1, 1)


class Value(NamedTuple):
    """`state` is None if every row has a value. Where it is not 0, `data` is a harmless filler."""

    data: Array
    state: Array | None = None

    @property
    def absent(self) -> Mask:
        return np.zeros(len(self.data), bool) if self.state is None else self.state > 0


class Evaluator(ABC):
    def __init__(self, height: int, lets: Sequence[Let]) -> None:
        self.height = height
        self.lets = {let.name: let.value for let in lets}
        self.causes: dict[int, tuple[Term, str]] = {}
        """For each state, the blank column or the failing term, and what is wrong."""
        self._derived: dict[tuple[str, bool], Value] = {}

    @abstractmethod
    def stored(self, name: str, exact: bool) -> Value: ...

    @abstractmethod
    def float_is_faithful(self, name: str) -> bool:
        """Whether two values of this column that are the same float are the same number."""

    def compares_plain_ids(self, comparison: Apply) -> bool:
        """Whether texts lose their points before they are compared, so that the spec's "12.0" finds the level 12."""
        return False

    def value(self, term: Term, exact: bool = False) -> Value:
        if isinstance(term, Constant):
            return Value(np.broadcast_to(_constant(term, exact), self.height))
        if isinstance(term, Column):
            return self._let(term.name, exact) if term.name in self.lets else self.stored(term.name, exact)
        with np.errstate(all="ignore"):
            return self._apply(term, exact)

    def ancestors(self, *terms: Term) -> list[str]:
        """The columns behind these terms: first the stored ones, then the `let`s in an order that can be worked out."""
        needed = dict.fromkeys(columns_of(*terms))
        for name in reversed(self.lets):
            if name in needed:
                needed |= dict.fromkeys(columns_of(self.lets[name]))
        return [name for name in needed if name not in self.lets] + [name for name in self.lets if name in needed]

    def flagged(self, where: Mask, term: Term, problem: str) -> Array | None:
        if not where.any():
            return None
        code = len(self.causes) + (1 if problem == "blank" else FIRST_FAULT)
        self.causes[code] = term, problem
        return where * np.int32(code)

    def _let(self, name: str, exact: bool) -> Value:
        if (name, exact) not in self._derived:
            for needed in self.ancestors(Column(name)):
                if needed in self.lets and (needed, exact) not in self._derived:
                    value = self._derived[needed, exact] = self.value(self.lets[needed], exact)
                    if exact and self.height and not isinstance(value.data[0], str):
                        _limit_size(_bits(value.data).max(), Column(needed))
        return self._derived[name, exact]

    def _apply(self, term: Apply, exact: bool) -> Value:
        op = term.op
        if op in _COMPARISONS or op in ("between", "among"):
            return self._compare(term, exact)
        if op == "mod" and not exact and not self._whole_numbers(term.args):
            data, state = self._apply(term, exact=True)
            return self._finite(Value(to_floats(data), state), term)
        if op == "negate" and isinstance(term.args[0], Constant):
            return Value(np.broadcast_to(np.negative(_constant(term.args[0], exact).reshape(1)), self.height))
        args = [self.value(arg, exact and op != "known") for arg in term.args]
        data, state = args[0].data, _worst(*(arg.state for arg in args))
        if op == "known":
            return Value(_flag(~args[0].absent, exact), None if state is None else state * (state >= FIRST_FAULT))
        if op == "if":
            chosen = data != 0
            branches = [0 if arg.state is None else arg.state for arg in args[1:]]
            taken = None if state is None else np.where(chosen, *branches) * ~args[0].absent
            return Value(np.where(chosen, args[1].data, args[2].data), _worst(args[0].state, taken))
        if op in _TOTAL:
            result = Value(_TOTAL[op](*(arg.data for arg in args)), state)
        elif op in ("/", "mod"):
            zero = args[1].data == 0
            divisor = np.where(zero, 1, args[1].data)
            result = self._fault(
                Value(data / divisor if op == "/" else data % divisor, state), zero, term, "division by zero"
            )
        else:
            result = self._function(term, args, state, exact)
        return result if exact else self._finite(result, term)

    def _function(self, term: Apply, args: list[Value], state: Array | None, exact: bool) -> Value:
        base = args[0].data
        if term.op == "^":
            power = args[1].data
            zero = (base == 0) & (power < 0)
            base, state = self._fault(Value(np.where(zero, 1 + base, base), state), zero, term, "division by zero")
            if exact and (power % 1 == 0).all():
                _limit_size((_bits(base) * abs(power)).max(), term)
                return Value(base ** np.frompyfunc(int, 1, 1)(power), state)
        floats = [base, *(arg.data for arg in args[1:])]
        if exact:
            floats = [to_floats(data) for data in floats]
        result = _FUNCTIONS[term.op](*floats)
        undefined = np.isnan(result) | ((floats[0] == 0) & (term.op == "log"))
        value = self._finite(self._fault(Value(result, state), undefined, term, "a value outside the domain"), term)
        return Value(as_rationals(value.data), value.state) if exact else value

    def _compare(self, term: Apply, exact: bool) -> Value:
        first, *rest = args = [self.value(arg) for arg in term.args]
        if first.data.dtype != object and (
            not all(map(self.is_plain, term.args))
            or (_equals_any(first, rest).any() and not all(map(self._is_faithful, term.args)))
        ):
            first, *rest = args = [self.value(arg, exact=True) for arg in term.args]
        if first.data.dtype == object and self.compares_plain_ids(term):
            first, *rest = args = [Value(_plain_ids(arg.data), arg.state) for arg in args]
        if term.op == "between":
            holds = (rest[0].data <= first.data) & (first.data <= rest[1].data)
        elif term.op == "among":
            holds = _equals_any(first, rest)
        else:
            holds = _COMPARISONS[term.op](first.data, rest[0].data)
        return Value(_flag(holds, exact), _worst(*(arg.state for arg in args)))

    def is_plain(self, term: Term) -> bool:
        """Whether the term's float is its exact value, correctly rounded."""
        if isinstance(term, Apply):
            return term.op == "negate" and self.is_plain(term.args[0])
        return isinstance(term, Constant) or term.name not in self.lets

    def _is_faithful(self, term: Term) -> bool:
        if isinstance(term, Apply):
            return self._is_faithful(term.args[0])
        return len(term.value) <= 15 if isinstance(term, Constant) else self.float_is_faithful(term.name)

    def _whole_numbers(self, terms: Sequence[Term]) -> bool:
        return all(
            self.is_plain(term) and (self.value(term).data % 1 == 0).all() and self._is_faithful(term) for term in terms
        )

    def _fault(self, value: Value, where: Mask, term: Term, problem: str) -> Value:
        return Value(value.data, _worst(value.state, self.flagged(where & ~value.absent, term, problem)))

    def _finite(self, value: Value, term: Term) -> Value:
        if (finite := np.isfinite(value.data)).all():
            return value
        return self._fault(Value(np.where(finite, value.data, 0.0), value.state), ~finite, term, "an overflow")


def _constant(term: Constant, exact: bool) -> Array:
    if term.type == "category":
        return np.array(term.value, dtype=object)
    value = Fraction((datetime.date.fromisoformat(term.value) - EPOCH).days if term.type == "date" else term.value)
    return np.array(mpq(value), dtype=object) if exact else np.array(float(value))


def _is_constant(data: Array) -> bool:
    """Whether it is one value, broadcast to every row."""
    return len(data) > 0 and data.strides == (0,)


def _plain_ids(texts: Array) -> Array:
    if _is_constant(texts):
        return np.broadcast_to(np.array(plain_id(texts[0]), object), len(texts))
    return np.array(list(map(cache(plain_id), texts)), object)


def _equals_any(value: Value, members: Sequence[Value]) -> Mask:
    """A long list of constants takes one pass over the rows."""
    if len(members) == 1:
        return np.asarray(value.data == members[0].data)

    constants = {member.data[0] for member in members if _is_constant(member.data)}
    if value.data.dtype == object:
        found = np.fromiter(map(constants.__contains__, value.data), bool, len(value.data))
    else:
        found = np.isin(value.data, list(constants))
    for member in (member for member in members if not _is_constant(member.data)):
        found |= value.data == member.data
    return found


def _flag(holds: Mask, exact: bool) -> Array:
    return np.array([mpq(0), mpq(1)], dtype=object)[holds.astype(np.intp)] if exact else holds.astype(np.float64)


def to_floats(rationals: Array) -> Array:
    largest = mpq(2**1023)
    return np.array([float(value) if abs(value) < largest else np.inf for value in rationals])


def _worst(*states: Array | None) -> Array | None:
    present = [state for state in states if state is not None]
    return reduce(np.maximum, present) if present else None


def _limit_size(bits: int, term: Term) -> None:
    if bits > MAX_DENOMINATOR_BITS:
        message = f"the exact value of `{show(term)}` has more than {MAX_DENOMINATOR_BITS:,} bits"
        raise refusal(
            Code.LIMIT, message, "Use smaller powers, or put the rounded values in a column of the data file."
        )
