import pytest

from prespec_grammar.parser import line_parser, parse
from prespec_grammar.syntax import Broken, Name, Statement


def body(text, header="compare a on b"):
    return parse(f"{header} {{\n{text}\n}}").blocks[0].body


def test_the_grammar_has_no_conflicts():
    assert line_parser(strict=True).options.strict


@pytest.mark.parametrize(
    ("line", "form"),
    [
        ("key: category", "columns"),
        ("key key", "key"),
        ("frozen: flag", "columns"),
        ("frozen frozen, key: number", "frozen_columns"),
        ("spread, effect, weights: number", "columns"),
        ("keys, frozen_at: date", "columns"),
        ("`if`, `market share`: number in [0, 1]", "columns"),
        ('frozen xs = matching "x*": number', "frozen_group"),
    ],
)
def test_keywords_are_contextual(line, form):
    assert [statement.form for statement in body(line, 'data d from "f"')] == [form]


def test_a_keyword_is_a_whole_word():
    assert isinstance(body("benchmarks")[0], Broken)


@pytest.mark.parametrize(
    "text",
    ["forecast a,\n b", "box [a, # low\n b\n]", 'bias 1\n # why\n\n because "so"', 'where s in {"a",\n "}"\n}'],
)
def test_a_line_goes_on(text):
    (statement,) = body(text)
    assert isinstance(statement, Statement)


def test_spans_point_into_the_source():
    spec = parse("compare a on b {\r\n  benchmark cafe\u0301\r\n}")
    (name,) = spec.blocks[0].body[0].args
    assert name == Name(name.span, "café")
    assert spec.source[slice(*name.span)] == "café"


def test_one_bad_line_does_not_hide_the_next():
    assert [type(line) for line in body("box [a, b\nbias 1\nbias )\nbias 2")] == [Broken, Statement, Broken, Statement]


@pytest.mark.parametrize("expression", ["(" * 10_000 + "1" + ")" * 10_000, "1" + " + 1" * 10_000, "-" * 10_000 + "1"])
def test_deep_expressions_are_refused(expression):
    assert body(f"bias {expression}")[0].problem == "depth"
