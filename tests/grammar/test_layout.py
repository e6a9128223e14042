import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prespec import api, formatting
from prespec.formatting import format_file
from prespec_compiler.compiler import MAX_SPEC_SIZE, compile_spec
from prespec_compiler.diagnostics import Code, PrespecError
from prespec_grammar.layout import Unparsable, formatted
from prespec_grammar.lines import comments

ROOT = Path(__file__).parents[2]
EXAMPLES = {path.stem: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("specs/*/*.prespec"))}

MESSY = """

   # Top.\t
prespec   1 #version
study"A  # title"
{

\tconfidence 90 %   jointly


 seed 7}
# The table.
data d from"d.csv"{   # opens
key id
      frozen a ,b,
   `c  d` :number in[ - 1,1e3 ]
 frozen s:category in{ "x","y" }
  y,se : number

# Last.

}cohort c from d{let z=- a ^ 2+max (a,- b)*( a- -1 )
where not(a>=1)and s in{
"x", # first

        # second
"y"
      }
}
compare k on c {
forecast a,b
benchmark(y)
noise gaussian se because"Known."#why
dependence independent # so
# Reason.

because "Separate."
claim w :a beats b by 1}
# End."""

TIDY = """\
# Top.
prespec 1  #version

study "A  # title" {
  confidence 90% jointly

  seed 7
}

# The table.
data d from "d.csv" {  # opens
  key id
  frozen a, b,
    `c  d`: number in [-1, 1e3]
  frozen s: category in {"x", "y"}
  y, se: number

  # Last.
}

cohort c from d {
  let z = -a^2 + max(a, -b) * (a - -1)
  where not (a >= 1) and s in {
    "x",  # first
    # second
    "y"
  }
}

compare k on c {
  forecast a, b
  benchmark (y)
  noise gaussian se
    because "Known."  #why
  dependence independent  # so
    # Reason.
    because "Separate."
  claim w: a beats b by 1
}

# End.
"""


def digest(text):
    return compile_spec(text).plan.digest()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_messy_spec(ending):
    assert formatted(MESSY.replace("\n", ending)) == TIDY
    assert digest(MESSY) == digest(TIDY)


@pytest.mark.parametrize("text", [TIDY, *EXAMPLES.values()], ids=["tidy", *EXAMPLES])
def test_the_examples_are_in_the_layout(text):
    assert formatted(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" \n\n", ""),
        ("\n # a\n\n\n #b", "# a\n\n#b\n"),
        ('study "s"{\n\n}', 'study "s" { }\n'),
        ('study "s"{#a\n}#b', 'study "s" {  #a\n}  #b\n'),
        ('study "s"{\n#a\n}', 'study "s" {\n  #a\n}\n'),
        ('study "s" #a\n {#b\nseed 1}', 'study "s"  #a\n{  #b\n  seed 1\n}\n'),
        ('cohort c from d because "x"', 'cohort c from d\n  because "x"\n'),
        ("cohort c from in\n{where x}", "cohort c from in\n{\n  where x\n}\n"),
        ('study "cafe\u0301"\u2003\f', 'study "caf\u00e9"\n'),
    ],
)
def test_corners(text, expected):
    assert formatted(text) == expected
    assert formatted(expected) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("where d>2027-01-31", "where d > 2027-01-31"),
        ("where x>2027 -10-31", "where x > 2027 - 10 - 31"),
        ("bias - 1", "bias -1"),
        ("weights bias -1", "weights bias - 1"),
        ("bias 2 ^ - - x", "bias 2^--x"),
        ("bias if(a)then-1else(2)", "bias if (a) then -1 else (2)"),
        ('restrict r:tau [ "a" ]<=`tau` ["b"]', 'restrict r: tau["a"] <= `tau`["b"]'),
        ("box[a\n,b]", "box [a, b]"),
        ("bias (a+max(\nb,min(c,\nd)\n))", "bias (a + max(\n    b, min(c,\n      d)\n  ))"),
    ],
)
def test_spacing(line, expected):
    assert formatted(f"compare a on b {{{line}}}") == f"compare a on b {{\n  {expected}\n}}\n"


@pytest.mark.parametrize("text", ['study "s" {', "}", "{ }", "study", 'study "s" { seed (1 }'])
def test_syntax_errors_have_no_layout(text):
    with pytest.raises(Unparsable):
        formatted(text)


@st.composite
def variants(draw, commented):
    """An example, a copy with other spacing, and the comments that the copy holds."""
    original = draw(st.sampled_from([TIDY, *EXAMPLES.values()]))
    random = draw(st.randoms(use_true_random=True))
    remarks = draw(st.lists(st.text('ab #"`{}(],\\é', max_size=8), min_size=1, max_size=4))
    pieces = re.findall(r'"[^"\n]*"|`[^`]*`|#.*|\d{4}-\d\d-\d\d|[\w.]+|[<>=!]=|\S|\n', original)
    out, written, depth = [], [], 0

    def space(least=0):
        return "".join(random.choices(" \t\xa0", k=random.randint(least, 3)))

    def comment():
        written.append(f"#{len(written)}{random.choice(remarks)}".rstrip())
        return written[-1]

    for piece, following in zip(pieces, [*pieces[1:], "\n"], strict=True):
        out.append(piece)
        depth += (piece in "([") - (piece in ")]")
        if piece[0] == "#":
            written.append(piece)
            continue
        out.append(space(least=bool(re.fullmatch(r"\w\w", piece[-1] + following[0]))))
        if commented and (depth or piece in ",\n{}") and random.random() < 0.3:
            out += [random.choice([comment, space])() + "\n" + space() for _ in range(random.randint(1, 3))]
        elif commented and following == "\n" and random.random() < 0.3:
            out.append(comment())
    return original, "".join(out).replace("\n", draw(st.sampled_from(["\n", "\r\n"]))), written


@settings(max_examples=40)
@given(variants(commented=False))
def test_any_spacing_gives_the_same_text(variant):
    original, text, _ = variant
    assert formatted(text) == original


@settings(max_examples=60)
@given(variants(commented=True))
def test_the_plan_and_the_comments_stay(variant):
    original, text, written = variant
    result = formatted(text)
    assert digest(result) == digest(original)
    assert comments(result) == written
    assert "".join(result.split()) == "".join(text.split())
    assert formatted(result) == result


@pytest.fixture
def messy(tmp_path):
    path = tmp_path / "a.prespec"
    path.write_text(MESSY, encoding="utf-8")
    return path


def test_a_file_is_written_only_when_asked_and_needed(messy):
    assert format_file(messy, write=False)
    assert messy.read_text(encoding="utf-8") == MESSY
    assert format_file(messy, write=True)
    assert messy.read_bytes() == TIDY.encode()
    before = messy.stat()
    assert not format_file(messy, write=True)
    assert (messy.stat().st_ino, messy.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert list(messy.parent.iterdir()) == [messy]


def test_the_mode_and_a_link_stay(messy):
    messy.chmod(0o640)
    link = messy.with_name("link.prespec")
    link.symlink_to(messy.name)
    assert format_file(link, write=True)
    assert link.is_symlink()
    assert (messy.read_bytes(), messy.stat().st_mode & 0o777) == (TIDY.encode(), 0o640)


def test_other_faults_and_other_encodings_pass_through(messy):
    messy.write_bytes(b'\xef\xbb\xbfstudy  "caf\xe9"{seed x}# \xff\xa0\r\n')
    assert format_file(messy, write=True)
    assert messy.read_bytes() == b'study "caf\xe9" {\r\n  seed x\r\n}  # \xff\xa0\r\n'


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_keeps_its_line_ends(messy, ending):
    messy.write_text(MESSY, encoding="utf-8", newline=ending)
    assert format_file(messy, write=True)
    assert messy.read_bytes() == TIDY.replace("\n", ending).encode()
    assert not format_file(messy, write=False)


@pytest.mark.parametrize(
    "raw",
    [MESSY.replace("seed 7", "seed 7 7").encode(), MESSY.encode("utf-16"), TIDY.encode() + b"#" * 5 * MAX_SPEC_SIZE],
    ids=["syntax", "utf-16", "too long"],
)
def test_a_refusal_has_the_diagnostics_of_check(messy, raw):
    messy.write_bytes(raw)
    with pytest.raises(api.SpecError) as checked:
        api.load(messy)
    with pytest.raises(api.SpecError) as refused:
        format_file(messy, write=True)
    assert str(refused.value) == str(checked.value)
    assert messy.read_bytes() == raw


@pytest.mark.parametrize(("old", "new"), [("seed 7", "seed 8"), ("# Last.", "")])
def test_a_change_of_plan_or_comment_is_never_written(messy, monkeypatch, old, new):
    monkeypatch.setattr(formatting, "formatted", lambda text: formatted(text).replace(old, new))
    with pytest.raises(PrespecError, match="would change the plan or a comment"):
        format_file(messy, write=True)
    assert messy.read_text(encoding="utf-8") == MESSY


def test_a_spec_does_not_grow_past_the_limit(messy):
    messy.write_text((TIDY + "#").ljust(MAX_SPEC_SIZE, "x"), encoding="utf-8")
    with pytest.raises(PrespecError) as error:
        format_file(messy, write=True)
    assert error.value.diagnostics[0].code == Code.LIMIT
    assert messy.stat().st_size == MAX_SPEC_SIZE


def test_an_absent_file(tmp_path):
    with pytest.raises(PrespecError, match="cannot read the spec"):
        format_file(tmp_path / "absent.prespec", write=True)
