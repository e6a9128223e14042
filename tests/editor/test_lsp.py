"""The language server, as an editor sees it: a process on the far side of a pipe. `‸` marks the cursor."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from editor.lsp_client import RICH, URI, Client
from prespec.lsp.document import Document
from prespec.lsp.formatting import layout_edits
from prespec_compiler.compiler import MAX_SPEC_SIZE, compile_spec
from prespec_compiler.statements import FORMS, forms_in
from prespec_grammar.layout import formatted
from prespec_grammar.parser import ParsedLines, normalised

EXAMPLES = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parents[2].glob("specs/*/*.prespec"))]
SPEC = """prespec 1

study "Screens" {
  confidence 95%
}

data screens from "forecasts.csv" {
  key merger
  frozen größe, `Market price`, 𠮷田: number in [0, 100]
  frozen models = matching "m_*": number
}

data later from "later.csv" {
  key merger
  effect, se: number
}

cohort closed from screens join later {
  let café = größe * 2
  weights café
}

compare accuracy on closed {
  forecast 𠮷田, models
  forecast blend = (`Market price` + größe) / 2
  benchmark effect
  noise estimated se
    because "Long panels."
  dependence independent
    because "Separate markets."
  claim helps: blend beats 𠮷田
}
"""
COLUMNS = {"merger", "größe", "`Market price`", "𠮷田", "effect", "se", "café"}
FUNCTIONS = {"log", "exp", "sqrt", "abs", "known", "mod", "min", "max"}
HEADERS = {"top": "", "study": 'study "Screens" {', "data": '"later.csv" {', "cohort": "join later {"}


@pytest.fixture(scope="module")
def client():
    with Client() as client:
        yield client


def with_line(block, line):
    """The spec, with this line at the top of a block of this kind."""
    if block == "top":
        return f"{SPEC}{line}\n"
    if block in HEADERS:
        return SPEC.replace(HEADERS[block], f"{HEADERS[block]}\n  {line}")
    return SPEC.replace("compare accuracy on closed {", f"{block} accuracy on closed {{\n  {line}")


def offered(client, marked):
    return {item["label"] for item in client.ask_at_mark("completion", marked)}


def marked_at(words):
    assert words.replace("‸", "") in SPEC
    return SPEC.replace(words.replace("‸", ""), words, 1)


def test_diagnostics_follow_the_edits_and_go_with_the_document(client):
    assert client.edit(SPEC) == []
    (found,) = client.edit(SPEC.replace("größe * 2", "effect * 2"))
    assert (found["code"], found["severity"], client.excerpt(found["range"])) == ("E402", 1, "café")
    assert re.fullmatch(r"`weights` depends on the answer: .*\nwhy: .+\nfix: .+", found["message"])
    related = [
        (one["location"]["uri"], client.excerpt(one["location"]["range"])) for one in found["relatedInformation"]
    ]
    assert related == [(URI, "café"), (URI, "benchmark effect")]
    assert client.close() == []
    assert client.ask("hover", 0) is None


def test_advice_is_a_warning(client):
    (found,) = client.edit(with_line("cohort", "let spare = 1"))
    assert (found["code"], found["severity"], client.excerpt(found["range"])) == ("A102", 2, "spare")


def test_a_burst_of_edits_ends_with_the_last_ones_diagnostics(client):
    for end in range(0, len(SPEC), 20):
        client.send(SPEC[:end])
    assert client.edit(SPEC) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_positions_are_in_the_clients_text_and_units(encoding):
    decomposed, jamo = "cafe\u0301", "\u1112\u1161\u11ab"
    spec = (
        SPEC.replace("café", decomposed)
        .replace("Screens", "a\u2028b\x0cc\x85d\x1ce\U0001f600")
        .replace("größe * 2", f"𠮷田 + {jamo} + {decomposed}{jamo}x + größe")
        .replace("frozen größe", f"frozen {jamo}, größe")
        .replace("prespec 1", "prespec 2")
    )
    with Client(RICH | {"general": {"positionEncodings": [encoding]}}) as client:
        assert client.capabilities["positionEncoding"] == encoding
        for text in (spec, "\ufeff" + spec.replace("\n", "\r\n"), spec.replace("\n", "\r")):
            assert [client.excerpt(one["range"]) for one in client.edit(text)] == ["prespec 2", f"{decomposed}{jamo}x"]
            assert client.excerpt(client.ask("hover", text.index("größe", text.index("let ")))["range"]) == "größe"
            for name in (decomposed, jamo):
                target = client.ask("definition", text.rindex(f" {name}") + 2)["range"]
                assert (client.index(target["start"]), client.excerpt(target)) == (text.index(name), name)
            (edit,) = client.ask("formatting", options={"tabSize": 8, "insertSpaces": False})
            assert client.applied(edit) == formatted(spec)


@pytest.mark.parametrize(
    ("block", "line", "expected"),
    [
        ("top", "cohort c from ‸", {"screens", "later"}),
        ("top", "cohort c from screens join later ‸", {"join", "because"}),
        ("top", "effect e on ‸", {"screens", "later", "closed"}),
        ("top", "data d ‸", {"from"}),
        ("study", "seed ‸", {"if", "not"}),
        ("study", "label ‸", COLUMNS | {"models", "blend", "accuracy", "helps"}),
        ("study", 'question "wh‸"', set()),
        ("study", "# a com‸", set()),
        ("data", "x: ‸", {"number", "percent", "flag", "category", "date"}),
        ("data", "key ‸", {"merger", "effect", "se"}),
        ("data", "frozen x, ‸", set()),
        ("cohort", "let ‸", set()),
        ("cohort", "missing ‸", {"stop", "drop"}),
        ("cohort", "where log(gr‸", COLUMNS | FUNCTIONS | {"if", "not"}),
        ("cohort", "where (se > 1 and\n    ‸)", COLUMNS | FUNCTIONS | {"not"}),
        ("cohort", "where se > 1 ‸", {"and", "or", "because"}),
        ("compare", "by ‸", COLUMNS),
        ("compare", "forecast se, ‸", COLUMNS | {"models"}),
        ("compare", "noise ‸", {"gaussian", "estimated", "subgaussian"}),
        ("compare", "claim c: ‸", {"blend", "𠮷田"}),
        ("compare", "claim c: blend ‸", {"beats", "matches", "is"}),
        ("compare", "restrict r: ‸", COLUMNS | FUNCTIONS | {"tau", "sum", "mean", "count", "if", "not"}),
        ("compare", "restrict r: tau > 0 per ‸", COLUMNS),
        ("compare", "planning ‸", {"truth", "spread", "se", "width"}),
        ("effect", "drift ‸", {"none", "additive", "arbitrary"}),
        ("effect", "learner ‸", {"ols", "ridge", "lasso", "forest", "boosting"}),
        ("effect", "claim c: ‸", {"estimate"}),
        ("measure", "drift ‸", {"none", "tv", "ratio", "unrestricted"}),
        ("measure", "estimate mean of ‸", COLUMNS | FUNCTIONS | {"label", "if", "not"}),
    ],
)
def test_what_may_come_next(client, block, line, expected):
    assert offered(client, with_line(block, line)) == expected


@pytest.mark.parametrize("block", ["study", "data", "cohort", "compare", "effect", "measure"])
def test_an_empty_block_offers_its_statements(client, block):
    header = {"study": 'study "t"', "data": 'data d from "f"', "cohort": "cohort c from d"}.get(
        block, f"{block} a on d"
    )
    assert offered(client, f"{header} {{\n  ‸\n}}") == {form.usage for form in forms_in(block)}


def test_a_slot_that_is_taken_is_left_out_unless_this_line_takes_it(client):
    labels = offered(client, with_line("compare", "‸"))
    assert {FORMS["by"].usage, FORMS["forecast"].usage} <= labels
    assert not {FORMS[form].usage for form in ("benchmark", "box", "noise_gaussian")} & labels
    assert "box" in offered(client, marked_at("b‸enchmark effect"))
    assert {label.split()[0] for label in offered(client, SPEC + "‸")} == {
        "data",
        "cohort",
        "compare",
        "effect",
        "measure",
    }


def test_a_reason_is_offered_below_a_statement_without_one(client):
    assert "because" in offered(client, marked_at("benchmark effect\n‸").replace("‸", "bec‸\n"))
    assert "because" not in offered(client, marked_at('panels."\n‸').replace("‸", "bec‸\n"))


def test_statements_are_snippets_only_for_a_client_that_takes_them(client):
    def inserted(client):
        items = client.ask_at_mark("completion", with_line("effect", "dri‸"))
        return {(item["textEdit"]["newText"], item.get("insertTextFormat")) for item in items}

    assert ('drift additive across ${1:COLUMN}\n\tbecause "${2:REASON}"', 2) in inserted(client)
    with Client({}) as plain:
        assert ("drift additive across", None) in inserted(plain)
        assert plain.ask_at_mark("hover", marked_at("weights ‸café"))["contents"] == {
            "kind": "plaintext",
            "value": "let café = größe * 2\n\nA derived column: a number.",
        }


@pytest.mark.parametrize("typed", ["Mar‸", "`Market p‸", "`Ma‸`", "`Ma‸rket`"])
def test_a_name_is_quoted_as_it_is_completed(client, typed):
    items = client.ask_at_mark("completion", with_line("cohort", f"where 𠮷田 > {typed} + 1"))
    (item,) = [item for item in items if item["label"] == "`Market price`"]
    assert client.applied(item["textEdit"]) == with_line("cohort", "where 𠮷田 > `Market price` + 1")
    assert item["filterText"].startswith(typed.partition("‸")[0])


@pytest.mark.parametrize("wreck", ["", "data (\n", "}}\n", "".join(f"? {at}\n" for at in range(300))], ids=len)
def test_completion_works_in_an_unclosed_block_of_a_broken_spec(client, wreck):
    assert offered(client, f"{wreck}{SPEC}\neffect e on closed {{\n  nonsense here\n  block ‸") == COLUMNS


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("noi‸se estimated", [FORMS["noise_estimated"].usage, FORMS["noise_estimated"].meaning]),
        ("co‸hort closed", [FORMS["cohort"].meaning]),
        ("+ grö‸ße)", ["größe: number in [0, 100]", "`screens`", "It is frozen"]),
        ("benchmark eff‸ect", ["effect: number", "`later`", "not frozen"]),
        ("key mer‸ger", ["merger: category", "It is frozen"]),
        ("𠮷田, mod‸els", ['matching "m_*"', "group of columns"]),
        ("weights café‸", ["let café = größe * 2"]),
        ("helps: ‸blend", ["forecast blend = (`Market price` + größe) / 2"]),
        ("be‸cause", ["reason"]),
    ],
)
def test_hover(client, words, said):
    text = client.ask_at_mark("hover", marked_at(words))["contents"]["value"]
    assert [phrase for phrase in said if phrase not in text] == []


def test_hover_tells_how_to_finish_a_statement(client):
    text = client.ask_at_mark("hover", with_line("effect", "dri‸ft"))["contents"]["value"]
    assert FORMS["drift_additive"].usage in text and FORMS["drift_tv"].usage not in text


def test_users_text_stays_text(client):
    table, column = "`<img src=x> [a](b)`", "`*c* <b>`"
    spec = f"""data {table} from "f" {{ {column}: category }}
    cohort c from {table} {{
      let z = ({column} == "```" or # ````
        `<script>` > 1)
    }}"""
    client.send(spec)
    for word in (column, "z =", table):
        html = MarkdownIt().render(client.ask("hover", spec.rindex(word))["contents"]["value"])
        assert set(re.findall(r"<(\w+)", html)) == {"pre", "code", "p"} and "&lt;" in html


@pytest.mark.parametrize(
    ("use", "declaration"),
    [
        ("(`Market ‸price` +", ", ‸`Market price`, "),
        ("beats ‸𠮷田", "‸𠮷田: number"),
        ("weights ‸café", "let ‸café"),
        ("helps: ble‸nd", "forecast ‸blend"),
        ("on ‸closed", "cohort ‸closed"),
        ("join later‸", "data ‸later"),
    ],
)
def test_definition(client, use, declaration):
    target = client.ask_at_mark("definition", marked_at(use))
    assert (target["uri"], client.index(target["range"]["start"])) == (URI, marked_at(declaration).index("‸"))


@pytest.mark.parametrize("line", ["weights ‸equal", "where ‸log(se) > 0", "where ‸nowhere"])
def test_only_a_column_leads_to_a_column(client, line):
    spec = with_line("cohort", line).replace("effect, se", "equal, log, effect, se")
    assert client.ask_at_mark("definition", spec) is None


def test_outline(client):
    client.send(SPEC)
    assert {one["name"]: [child["name"] for child in one["children"]] for one in client.ask("documentSymbol")} == {
        '"Screens"': [],
        "screens": ["größe", "`Market price`", "𠮷田", "models"],
        "later": ["effect", "se"],
        "closed": ["café"],
        "accuracy": ["𠮷田", "models", "blend", "helps"],
    }


def test_formatting_leaves_a_tidy_or_a_broken_spec_alone(client):
    def edits(text):
        client.send(text)
        return client.ask("formatting", options={"tabSize": 2, "insertSpaces": True})

    assert [client.applied(edit) for edit in edits(SPEC.replace(" = ", "="))] == [SPEC]
    assert edits(SPEC) == edits(SPEC.replace(" = ", "=") + "{") == []


def test_formatting_that_would_change_the_plan_is_not_offered(monkeypatch):
    document = Document(URI, SPEC.replace(" = ", "="), "utf-16", ParsedLines())
    assert layout_edits(document)
    monkeypatch.setattr("prespec.formatting.formatted", lambda text: formatted(text).replace("95%", "90%"))
    assert layout_edits(document) == []


def test_an_oversized_text_is_refused(client):
    assert [found["code"] for found in client.edit("x(\n" * MAX_SPEC_SIZE)] == ["E105"]
    assert client.ask("completion", 4) == client.ask("documentSymbol") == []
    assert client.ask("formatting", options={"tabSize": 2, "insertSpaces": True}) == []


def test_any_text_gets_the_compilers_diagnostics_and_an_answer_to_every_request(client):
    rng = random.Random(0)
    signs = [
        *'{}()[]`"#,:=\\ \n\r\t\0\x0c\u2028\ufeff\u0301\u0323\u212b\u0958\ud800😀',
        "\r\n",
        " in ",
        "because ",
        "if ",
    ]
    for _ in range(40):
        text = rng.choice([SPEC, *EXAMPLES])
        for _ in range(4):
            at, source = rng.randrange(len(text)), rng.randrange(len(text))
            new = rng.choice([rng.choice(signs), rng.choice(signs), text[source : source + rng.randrange(60)]])
            text = text[:at] + new + text[at + rng.choice([0, 0, 1, 9]) :]
            compiled, found = compile_spec(text.removeprefix("\ufeff")), client.edit(text)
            for one, expected in zip(found, compiled.diagnostics, strict=True):
                marked, meant = (
                    normalised(client.excerpt(one["range"])),
                    compiled.source[slice(*expected.labels[0].span)],
                )
                assert one["code"] == expected.code
                # NFC makes two characters of U+0958, and a range cannot hold half of it.
                assert marked == meant or ("\u0958" in client.excerpt(one["range"]) and meant in marked)
            for index in (at + len(new), source):
                assert all(client.applied(item["textEdit"]) for item in client.ask("completion", index)[:2])
                for answer in filter(None, (client.ask("hover", index), client.ask("definition", index))):
                    assert client.excerpt(answer["range"])
        for symbol in client.ask("documentSymbol"):
            assert client.excerpt(symbol["selectionRange"]) in client.excerpt(symbol["range"])
        assert len(client.ask("formatting", options={"tabSize": 2, "insertSpaces": True})) <= 1


def test_a_position_beyond_the_text_is_its_end(client):
    client.send(SPEC + "effect e on ")
    for line in (SPEC.count("\n"), 999):
        assert len(client.ask("completion", position={"line": line, "character": 999})) == 3


def test_without_the_extra_the_remedy_is_named():
    program = "import sys; sys.modules['pygls'] = None; from prespec.cli import main; main(['lsp'])"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "") and "pip install '.[lsp]'" in done.stderr
