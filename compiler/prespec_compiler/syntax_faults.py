"""Explain a line that could not be parsed."""

import re

from prespec_compiler.diagnostics import Code, Label, did_you_mean, listing, nearest
from prespec_compiler.findings import Findings
from prespec_compiler.statements import FORMS, forms_in
from prespec_grammar.lines import MAX_DEPTH
from prespec_grammar.syntax import Broken

_FIXED = {
    "string": (
        Code.UNBALANCED,
        "this quote is never closed",
        "Close it on the same line. In text, `\\n` starts a new line.",
    ),
    "bracket": (Code.UNBALANCED, "this bracket is never closed", "Add the matching bracket."),
    "unclosed block": (Code.UNBALANCED, "this block is never closed", "Add `}` after its last statement."),
    "stray brace": (Code.UNBALANCED, "this `}` closes nothing", "Remove it, or add the `{` that it belongs to."),
    "no header": (Code.SYNTAX, "this block has no header", "Start it with a line such as `cohort NAME from DATA {`."),
    "depth": (Code.LIMIT, f"this expression is more than {MAX_DEPTH} levels deep", "Give its parts names with `let`."),
    "reserved": (
        Code.SYNTAX,
        "`if` and `not` cannot stand here",
        "As an operand, put the expression in brackets: `1 + (if c then a else b)`. As a name, put it in backticks.",
    ),
}
_LOOKALIKES = {
    **dict.fromkeys("“”„'‘’", 'Write text in straight double quotes: "like this".'),
    **dict.fromkeys("−–—", "Write the minus sign as `-`."),
    "≤": "Write `<=`.",
    "≥": "Write `>=`.",
    "≠": "Write `!=`.",
    "×": "Write `*`.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`.",
    ";": "Write one statement a line.",
    "\ufffd": "Save the spec as UTF-8.",
}
_TERMINALS = {"NAME": "a name", "STRING": "text in double quotes", "NUMBER": "a number", "END": "the end of the line"}
_OPERATORS = {"+", "-", "*", "/", "^", "%", "(", "==", "!=", "<", "<=", ">", ">=", "and", "or", "in"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def intended_keyword(line: Broken, block: str) -> str:
    """The statement that the line was probably meant to be."""
    first = line.words[0] if line.words else ""
    return nearest(first, {form.keyword for form in forms_in(block)}) or first


def explain(line: Broken, block: str, source: str, findings: Findings) -> None:
    found = source[slice(*line.span)]
    if line.problem in _FIXED:
        code, message, remedy = _FIXED[line.problem]
        findings.add(code, message, Label(line.span), remedy=remedy)
    elif line.problem == "character":
        remedy = _LOOKALIKES.get(found, "Remove it. If it is part of a column's name, put the name in backticks.")
        shown = f"`{found}`" if found.isprintable() else f"U+{ord(found):04X}"
        findings.add(Code.SYNTAX, f"the character {shown} cannot stand here", Label(line.span), remedy=remedy)
    elif line.at_start:
        _unknown_statement(line, found, block, findings)
    else:
        findings.add(
            Code.SYNTAX,
            f"did not expect `{found[:40]}` here" if found else "this statement ends too soon",
            Label(line.span, f"expected {_expectation(line.expected)}"),
            remedy=_remedy(line, found, block),
        )


def _unknown_statement(line: Broken, found: str, block: str, findings: Findings) -> None:
    keywords = list(dict.fromkeys(form.keyword for form in forms_in(block) if form.keyword.isidentifier()))
    homes = sorted({home for form in FORMS.values() if form.keyword == found for home in form.blocks})
    if "top" in homes:
        remedy = "Close the block above with `}`."
    elif homes:
        remedy = f"Move it into the {listing(homes, last='or')} block."
    elif found in _OPERATORS:
        remedy = "To go on from the line above, put the whole expression in brackets."
    else:
        remedy = did_you_mean(found, keywords) or f"A line here starts with {listing(keywords, last='or', most=30)}."
    where = "outside the blocks" if block == "top" else f"in this `{block}` block"
    code = Code.MISPLACED_STATEMENT if homes else Code.UNKNOWN_STATEMENT
    findings.add(code, f"`{found[:40]}` is not a statement {where}", Label(line.span), remedy=remedy)


def _expectation(expected: tuple[str, ...]) -> str:
    if {"NUMBER", "NAME", "("} <= set(expected):
        return "an expression"
    rest = [word for word in expected if word not in ("QUOTED", "because")]
    operator = ["an operator"] if "*" in rest else []
    rest = [word for word in rest if not operator or word not in _OPERATORS]
    words = [f"`{word}`" for word in rest if word not in _TERMINALS]
    return listing(words + operator + [text for word, text in _TERMINALS.items() if word in rest], "", "or")


def _remedy(line: Broken, found: str, block: str) -> str:
    if found in _COMPARISONS and "and" in line.expected:
        return "Comparisons do not chain. Write `x in [low, high]`, or join two with `and`."
    if found == "=" and "==" in line.expected:
        return "Write `==` to compare."
    if re.match(r"\w", found) and (hint := did_you_mean(found, filter(str.islower, line.expected))):
        return hint
    forms = [form for form in forms_in(block) if (form.keyword,) == line.words[:1]]
    if block == "data" and not forms:
        keywords = [form.keyword for form in forms_in(block) if form.keyword.isidentifier()]
        hint = did_you_mean(line.words[0], keywords) if line.words else ""
        return hint or "Declare columns as `a, b: number`. Put a name with spaces or signs in backticks."
    forms = forms or [form for form in FORMS.values() if (form.keyword,) == line.words[:1]]
    forms = [form for form in forms if form.template.split()[:2] == list(line.words[:2])] or forms
    return f"Write {listing([form.usage for form in forms], last='or')}."
