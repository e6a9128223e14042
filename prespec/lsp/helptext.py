"""What hover and completion say about a statement or a name."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lsprotocol import types

from prespec_compiler.diagnostics import printable
from prespec_compiler.statements import Form


class Help(NamedTuple):
    code: str
    prose: str
    """Markdown. The user's words stand in it only as names in backticks, and no name holds a backtick."""


def about_form(form: Form) -> Help:
    return Help(
        form.usage, form.meaning + ' This is an assumption: give its reason with `because "..."`.' * form.assumption
    )


def marked_up(helps: Sequence[Help], markdown: bool) -> types.MarkupContent:
    text = "\n\n".join(f"{_fenced(code) if markdown else code}\n\n{prose}" for code, prose in helps)
    return types.MarkupContent(types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText, printable(text))


def _fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}prespec\n{code}\n{fence}"
