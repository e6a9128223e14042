"""The corpus of broken specs, each with its reviewed messages beside it."""

import random
import re
from pathlib import Path

import pytest

from prespec_compiler.compiler import compile_spec
from prespec_compiler.diagnostics import render

CORPUS = sorted(Path(__file__).with_name("broken").glob("*.prespec"))
EXAMPLES = sorted(Path(__file__).parents[2].glob("specs/*/*.prespec"))


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_messages(path, recorded):
    source, plan, diagnostics = compile_spec(path.read_text(encoding="utf-8"))
    assert (plan is not None) == (path.stem == "advice")
    assert all(diagnostic.remedy and diagnostic.labels for diagnostic in diagnostics)
    recorded(path.with_suffix(".txt"), "\n".join(render(diagnostic, source, path.name) for diagnostic in diagnostics))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_draw_no_advice(path):
    assert compile_spec(path.read_text(encoding="utf-8")).diagnostics == ()


def test_mangled_specs_give_a_plan_or_an_error():
    rng = random.Random(0)
    texts = [re.findall(r'"[^"]*"|\w+|\s+|.', path.read_text(encoding="utf-8")) for path in [*EXAMPLES, *CORPUS]]
    words = [word for text in texts for word in text]
    for _ in range(600):
        text = list(rng.choice([text for text in texts if text]))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text[at] = rng.choice(["", rng.choice(words), rng.choice(text), text[at] + rng.choice(words)])
        source, plan, diagnostics = compile_spec("".join(text[: rng.choice([None, None, rng.randrange(len(text))])]))
        messages = [render(diagnostic, source) for diagnostic in diagnostics]
        assert plan.digest() if plan else messages[0].startswith("error")
