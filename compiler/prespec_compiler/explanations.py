"""The longer story of each diagnostic. The text is in explanations.toml."""

import re
import textwrap
from importlib.resources import files

import msgspec

from prespec_compiler.diagnostics import Code

_WIDTH = 80


class Explanation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    cause: str
    """One line, for the lists of codes."""
    story: str
    example: str = ""
    """An excerpt as a diff: `-` starts a faulty line, `+` its mend, and `...` stands for lines that are left out."""


def explanations() -> dict[Code, Explanation]:
    text = (files("prespec_compiler") / "explanations.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[Code, Explanation])


def render_explanation(code: Code, explanation: Explanation) -> str:
    paragraphs = [f"{code}: {explanation.cause}", *explanation.story.split("\n\n")]
    parts = list(map(_wrapped, paragraphs))
    if explanation.example:
        parts += ["For example (- is the fault, + its mend):", textwrap.indent(explanation.example.rstrip(), "  ")]
    return "\n\n".join(parts)


def _wrapped(paragraph: str) -> str:
    """No line ends inside backticks."""
    bound = re.sub("`.*?`", lambda code: code[0].replace(" ", "\xa0"), " ".join(paragraph.split()))
    return textwrap.fill(bound, _WIDTH, break_on_hyphens=False).replace("\xa0", " ")
