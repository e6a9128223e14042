"""The quick exact arithmetic, against Python's fractions."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prespec_compiler.terms import Apply, Column, Constant
from prespec_runtime.checker.integers import Ints
from prespec_runtime.exact import Scaled
from prespec_runtime.tables.polynomials import polynomial

COLUMNS = {"a": Scaled(Ints.of([-125, 0, 10**14]), 100), "b": Scaled(Ints.of([7, -3, 1]), 1)}
CONSTANTS = st.sampled_from(["2", "0.3", "-1.25", "0", "1e-30"]).map(lambda digits: Constant("number", digits))
TERMS = st.recursive(
    st.sampled_from([Column("a"), Column("b")]) | CONSTANTS,
    lambda inner: (
        st.builds(Apply, st.sampled_from("+-*/"), st.tuples(inner, inner))
        | st.builds(Apply, st.just("negate"), st.tuples(inner))
    ),
)


def by_fractions(term, row):
    if isinstance(term, Column):
        return Fraction(int(COLUMNS[term.name].integers.array[row]), COLUMNS[term.name].denominator)
    if isinstance(term, Constant):
        return Fraction(term.value)
    x, y = (by_fractions(term.args[at], row) for at in (0, -1))
    return x / y if term.op == "/" else {"+": x + y, "-": x - y, "*": x * y, "negate": -x}[term.op]


@given(TERMS)
def test_a_polynomial_is_exact_or_declined(term):
    if found := polynomial(term, COLUMNS):
        values = [Fraction(int(one), found.denominator) for one in np.broadcast_to(found.integers.array, 3)]
        assert values == [by_fractions(term, row) for row in range(3)]


def test_the_end_of_a_usual_box_is_not_declined():
    term = Apply("-", (Column("a"), Apply("*", (Constant("number", "1.96"), Column("b")))))
    assert polynomial(term, COLUMNS).integers.array.dtype == np.int64
