from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prespec_compiler.compiler import compile_spec
from prespec_grammar.highlight import pieces
from prespec_grammar.layout import Unparsable, formatted, without_comments
from prespec_grammar.lines import comments
from prespec_grammar.parser import normalised

EXAMPLES = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parents[2].glob("specs/*/*.prespec"))]
BRACKETED = EXAMPLES[0] + 'cohort extra from nothing {\n  where s in {"#" , "b"} and max(a , (b)) > 1\n}\n'


def marked(text):
    return "".join(f"<{role[0]} {part}>" if role else part for role, part in pieces(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ('study "A # b" { confidence 95% } # c "d"', '<k study> <s "A # b"> { <k confidence> <n 95%> } <c # c "d">'),
        ("effect effect on on", "<k effect> effect <k on> on"),
        ('data d from "f" { key key }', '<k data> d <k from> <s "f"> { <k key> key }'),
        ('data d from "f" { key, frozen: flag }', '<k data> d <k from> <s "f"> { key, frozen: <t flag> }'),
        (
            'data d from "f" { frozen number, `a # b`: number in [-1, 1e3] }',
            '<k data> d <k from> <s "f"> { <k frozen> number, `a # b`: <t number> <k in> [-<n 1>, <n 1e3>] }',
        ),
        ("cohort c from d { weights weights }", "<k cohort> c <k from> d { <k weights> weights }"),
        (
            "cohort c from d { weights ((by)) + (log(by)) }",
            "<k cohort> c <k from> d { <k weights> ((by)) + (log(by)) }",
        ),
        (
            'cohort c from d { where not é < 2027-01-31 # x\n because "y" }',
            '<k cohort> c <k from> d { <k where> <k not> é < <n 2027-01-31> <c # x>\n <k because> <s "y"> }',
        ),
        (
            'cohort c from {\n where "#" 1 # x\n seed 1\n}}',
            'cohort c from {\n where "#" 1 <c # x>\n <k seed> <n 1>\n}}',
        ),
    ],
)
def test_roles(text, expected):
    assert marked(text) == expected


@given(st.sampled_from(EXAMPLES), st.data())
def test_the_pieces_of_any_text_are_that_text(spec, data):
    at = data.draw(st.integers(0, len(spec)))
    text = spec[:at] + data.draw(st.text('"`#{}([,\\\r\n e\u0301\u2028\x0c1')) + spec[at:]
    cut = pieces(text)
    assert "".join(part for _, part in cut) == normalised(text)
    assert all(part for _, part in cut) and all(one[0] != other[0] for one, other in pairwise(cut))


def test_a_comment_leaves_no_trace():
    text = '# a\nprespec 1 # b\nstudy "#" { # c\n  # d\n  seed max(1 # e\n, 2)\n  # f\n  seed 2\n\n  # g\n  seed 3\n# h\n}\n# i'
    assert without_comments(text) == 'prespec 1\n\nstudy "#" {\n  seed max(1, 2)\n  seed 2\n\n  seed 3\n}\n'


def test_a_text_that_does_not_parse_is_refused():
    with pytest.raises(Unparsable):
        without_comments("study {")


@given(st.sampled_from([*EXAMPLES, BRACKETED]), st.randoms(use_true_random=False))
def test_only_the_comments_go(spec, random):
    ends = ["\n", ' # "a\n', "\n  # b {\n", "#\n#\n"]
    text = "".join(line + (random.choice(ends) if line else "\n") for line in spec.splitlines())
    text = text.replace(" , ", random.choice([", # c\n", " # c\n, "]))
    bare = without_comments(text)
    assert comments(bare) == []
    assert bare == without_comments(bare) == formatted(bare)
    if spec != BRACKETED:
        assert bare == without_comments(spec)
        assert compile_spec(bare).plan.digest() == compile_spec(spec).plan.digest()
