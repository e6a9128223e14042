import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prespec_compiler.compiler import compile_spec
from prespec_compiler.literals import constant_value
from prespec_compiler.plan import ColumnSpec
from prespec_compiler.terms import Apply, Column, exact_text, show
from studies import block

BLOCKS = {
    'study "S"': ["seed 3", 'note "A" "one"', 'note "B" "two"'],
    'data d from "d.csv"': ["key id", "frozen a, b: number", "y, se: number", "frozen g: category"],
    "cohort c from d": ["let p = a + q", "let q = 2 * b", "let r = b", "where p > 0", "where r > 0", "weights q"],
    "compare x on c": ["forecast a, b", "benchmark y", "noise gaussian 1.5 * se", "dependence arbitrary", "by g"],
}


def text_of(blocks):
    return "prespec 1\n" + "".join(block(header, *lines) for header, lines in blocks)


def plan_with(*lets):
    source = text_of(BLOCKS.items()).replace("let r = b", "\n".join(lets))
    _, plan, diagnostics = compile_spec(source)
    assert plan, diagnostics
    return plan


def test_order_layout_and_defaults_do_not_change_the_plan():
    rng, digest = random.Random(1), plan_with("let r = b").digest()
    for _ in range(10):
        shuffled = [(header, rng.sample(lines, len(lines))) for header, lines in rng.sample(list(BLOCKS.items()), 4)]
        text = text_of(shuffled).replace("1.5 * se", "(1.50*`se`) # so").replace("seed 3", "seed 3\nconfidence 95%")
        assert compile_spec(text.replace("\n", "\r\n")).plan.digest() == digest


@pytest.mark.parametrize(("old", "new"), [("forecast a, b", "forecast b, a"), ("1.5", "1.6"), ("one", "One")])
def test_meaning_and_prose_do(old, new):
    assert compile_spec(text_of(BLOCKS.items()).replace(old, new)).plan.digest() != plan_with("let r = b").digest()


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2^-1", 0.5),
        ("1 - 2 - 3", -4),
        ("8 / 4 / 2", 1),
        ("0.1 + 0.2 - 0.3", 0),
        ("mod(-7, 3)", 2),
    ],
)
def test_precedence(expression, value):
    (let,) = (let for let in plan_with(f"let r = {expression}").cohorts[0].lets if let.name == "r")
    assert constant_value(let.value) == value


def operations(operands):
    binary = st.builds(
        Apply, st.sampled_from(["+", "-", "*", "/", "^", "<", "==", "min"]), st.tuples(operands, operands)
    )
    unary = st.builds(Apply, st.sampled_from(["negate", "abs"]), st.tuples(operands))
    test = st.builds(Apply, st.just("between"), st.tuples(operands, operands, operands))
    logic = st.builds(
        Apply, st.sampled_from(["and", "or"]), st.tuples(test, st.builds(Apply, st.just("not"), st.tuples(test)))
    )
    return binary | unary | st.builds(Apply, st.just("if"), st.tuples(logic, operands, operands))


@given(st.recursive(st.sampled_from([Column("a"), Column("b")]), operations, max_leaves=12))
def test_a_term_is_read_back_as_it_is_shown(term):
    assert term in [let.value for let in plan_with(f"let r = {show(term)}").cohorts[0].lets]


@given(st.fractions())
def test_exact_text_loses_nothing(value):
    assert Fraction(exact_text(value)) == value


def test_a_leak_is_found_at_the_end_of_a_long_chain():
    lets = ["let r = s0", *(f"let s{n} = s{n + 1} + 1" for n in range(1500)), "let s1500 = y"]
    (leak,) = compile_spec(text_of(BLOCKS.items()).replace("let r = b", "\n".join(lets))).diagnostics
    assert leak.message.endswith("s1499 -> s1500 -> y")


def test_a_frozen_baseline_is_not_the_answer():
    assert compile_spec(text_of(BLOCKS.items()).replace("benchmark y", "benchmark y - a")).plan
    assert not compile_spec(text_of(BLOCKS.items()).replace("benchmark y", "benchmark a")).plan


@pytest.mark.parametrize(
    ("pattern", "column", "matches"),
    [
        ("x_*", "X_1", True),
        ("x_*", "ax_1", False),
        ("*a*b", "aab", True),
        ("?[1]", "x[1]", True),
        ("*a" * 30 + "b", "a" * 99, False),
    ],
)
def test_patterns(pattern, column, matches):
    assert ColumnSpec("g", "number", False, pattern=pattern).matches(column) == matches
