"""Vectors of integers that cannot overflow: machine integers while a bound on their size allows, Python's after that."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from prespec_runtime.arrays import Array, Indices, Mask

_ROOM = 2**62


class Ints:
    __slots__ = ("array", "bound")

    def __init__(self, array: Array, bound: float | None = None) -> None:
        """No entry exceeds `bound` in size. It is infinite for Python's integers, and measured if it is not given."""
        if bound is None:
            bound = max(int(array.max(initial=0)), -int(array.min(initial=0)))
            array = array.astype(np.int64 if bound < _ROOM else object, copy=False)
        self.array = array
        self.bound: float = math.inf if array.dtype == object else bound

    @staticmethod
    def of(values: "Ints | Sequence[int] | int") -> "Ints":
        if isinstance(values, Ints):
            return values
        values = [values] if isinstance(values, int) else values
        try:
            return Ints(np.array(values, dtype=np.int64))
        except OverflowError:
            return Ints(np.array(values, dtype=object), math.inf)

    @staticmethod
    def joined(parts: Sequence["Ints"]) -> "Ints":
        return Ints(np.concatenate([part.array for part in parts]), max(part.bound for part in parts))

    def with_room(self, factor: int) -> Array:
        """The array, in a type in which a sum of this many entries is exact."""
        return self.array if self.bound * factor < _ROOM else self.array.astype(object, copy=False)

    def _combine(self, other: "Ints | int", operation: Any, bound_of: Callable[[float, float], float]) -> "Ints":
        right = Ints.of(other)
        if self.bound < _ROOM and right.bound < _ROOM:
            if bound_of(self.bound, right.bound) >= _ROOM:
                self.bound, right.bound = Ints(self.array).bound, Ints(right.array).bound
            if (bound := bound_of(self.bound, right.bound)) < _ROOM:
                return Ints(operation(self.array, right.array), bound)
        return Ints(operation(self.array.astype(object, copy=False), right.array.astype(object, copy=False)), math.inf)

    def __add__(self, other: "Ints | int") -> "Ints":
        return self._combine(other, np.add, lambda a, b: a + b)

    def __sub__(self, other: "Ints | int") -> "Ints":
        return self._combine(other, np.subtract, lambda a, b: a + b)

    def __mul__(self, other: "Ints | int") -> "Ints":
        return self if isinstance(other, int) and other == 1 else self._combine(other, np.multiply, lambda a, b: a * b)

    def __floordiv__(self, other: "Ints | int") -> "Ints":
        return self._combine(other, np.floor_divide, lambda a, _: a)

    def __neg__(self) -> "Ints":
        return Ints(-self.array, self.bound)

    def __abs__(self) -> "Ints":
        return Ints(np.abs(self.array), self.bound)

    def __le__(self, other: "Ints | int") -> Mask:
        return np.less_equal(self.array, Ints.of(other).array)

    def __lt__(self, other: "Ints | int") -> Mask:
        return np.less(self.array, Ints.of(other).array)

    def __ge__(self, other: "Ints | int") -> Mask:
        return Ints.of(other) <= self

    def __gt__(self, other: "Ints | int") -> Mask:
        return Ints.of(other) < self

    def equals(self, other: "Ints | int") -> Mask:
        result: Mask = np.equal(self.array, Ints.of(other).array)
        return result

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Indices | Mask | slice) -> "Ints":
        return Ints(self.array[index], self.bound)

    def where(self, chosen: Mask, otherwise: "Ints | int") -> "Ints":
        return self._combine(otherwise, lambda a, b: np.where(chosen, a, b), max)

    def at_least(self, other: "Ints | int") -> "Ints":
        return self._combine(other, np.maximum, max)

    def at_most(self, other: "Ints | int") -> "Ints":
        return self._combine(other, np.minimum, max)

    def updated(self, index: Indices, values: "Ints | int", by: np.ufunc | None = None) -> "Ints":
        """A copy with these entries replaced, or combined `by` np.maximum or np.minimum."""

        def update(own: Array, new: Array) -> Array:
            own = own.copy()
            if by is None:
                own[index] = new
            else:
                by.at(own, index, new)
            return own

        return self._combine(values, update, max)

    def sums(self, group: Indices, groups: int) -> "Ints":
        most = int(np.bincount(group).max(initial=1)) if self.bound < _ROOM else 1
        terms = self.with_room(most)
        sums = np.zeros(groups, terms.dtype)
        np.add.at(sums, group, terms)
        return Ints(sums, self.bound * most)

    def maxima(self, starts: Indices) -> "Ints":
        """The greatest entry of each run, none of which is empty."""
        return Ints(np.maximum.reduceat(self.array, starts), self.bound)

    def total(self) -> int:
        if self.bound < _ROOM:
            return (int((self.array >> 31).sum()) << 31) + int((self.array & (2**31 - 1)).sum())
        return int(self.array.sum())
