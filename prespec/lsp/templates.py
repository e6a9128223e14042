"""Follow the start of a line through the statement table, to tell what the next word is for."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from prespec_compiler.statements import Form, forms_in

EXPRESSION_WORDS = ("if", "then", "else", "and", "or", "not", "in")

_PART = re.compile(r"\{(\w+):(\w+)\}|\w+|\S")
_SINGLE_TOKENS = ("name", "column", "text", "tau", "estimate", "learner")


class Part(NamedTuple):
    """A form's keyword or sign, which has no kind, or one of its arguments."""

    form: Form
    name: str
    kind: str = ""

    def takes(self, token: str) -> bool:
        if not self.kind:
            return token == self.name
        return token in EXPRESSION_WORDS or not (token.islower() or token in (":", "="))


class _Template(NamedTuple):
    parts: list[Part]
    options: dict[int, int]
    """Where each run of parts that may be left out starts and ends."""

    def after(self, last: int) -> Iterator[int]:
        """The parts that may take the next token. An option may come again here; the grammar knows which one can."""
        if last >= 0 and self.parts[last].kind not in ("", *_SINGLE_TOKENS):
            yield last
        at = last + 1
        yield from (start for start, end in self.options.items() if end == at)
        while at in self.options:
            yield at
            at = self.options[at]
        if at < len(self.parts):
            yield at


def expected_parts(block: str, tokens: Sequence[str]) -> list[Part]:
    """The parts that may follow these tokens in a block of this kind."""
    expected = []
    for template in map(_template, forms_in(block)):
        open_parts = set(template.after(-1))
        for token in tokens:
            if not open_parts:
                break
            open_parts = {at for last in open_parts if template.parts[last].takes(token) for at in template.after(last)}
        expected += [template.parts[at] for at in sorted(open_parts)]
    return expected


def shortest_usage(form: Form) -> str:
    """The form's usage, without what may be left out."""
    return form._replace(template=form.template.partition("[")[0]).usage.replace(", ...", "")


@cache
def _template(form: Form) -> _Template:
    template, start = _Template([], {}), 0
    for found in _PART.finditer(form.template):
        if found[0] == "[":
            start = len(template.parts)
        elif found[0] == "]":
            template.options[start] = len(template.parts)
        else:
            template.parts.append(Part(form, found[1] or found[0], found[2] or ""))
    return template
