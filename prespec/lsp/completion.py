"""Complete a statement, its next keyword, or a name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from lsprotocol import types

from prespec.lsp.cursor import Cursor
from prespec.lsp.document import Document
from prespec.lsp.helptext import about_form, marked_up
from prespec.lsp.names import names_for
from prespec.lsp.templates import EXPRESSION_WORDS, shortest_usage
from prespec_compiler.statements import FORMS, Form, forms_in, slot_of
from prespec_compiler.terms import show_name
from prespec_grammar.syntax import Statement

_Item, _Kind = types.CompletionItem, types.CompletionItemKind
_Offer = tuple[str, types.CompletionItem]
"""The text to insert, and how it is listed."""


def completions(document: Document, cursor: Cursor, *, snippets: bool, markdown: bool) -> list[types.CompletionItem]:
    typed = document.excerpt(cursor.word)
    quoted = typed.startswith("`")
    # An unclosed backtick reaches the end of the line, but only what is before the cursor is part of the name.
    span = (cursor.word[0], cursor.offset) if quoted and not typed[1:].endswith("`") else cursor.word
    if quoted:
        offers = list(_names(document, cursor, quoted=True))
    elif cursor.before.tokens:
        offers = [*_names(document, cursor, quoted=False), *_keywords(cursor)]
    else:
        rest = document.survey.spec.source[span[1] :].partition("\n")[0].strip()
        offers = [*_statements(cursor, snippets and rest[:1] in ("", "#", "}"), markdown), *_reason(cursor)]
    replaced = document.positions.range(span)
    for text, item in offers:
        item.text_edit = types.TextEdit(replaced, text)
    return [item for _, item in offers]


def _names(document: Document, cursor: Cursor, *, quoted: bool) -> Iterator[_Offer]:
    for named in names_for(document, cursor) if "NAME" in cursor.before.following else ():
        text, sought = show_name(named.name), f"`{named.name}`" if quoted else named.name
        yield text, _Item(text, kind=named.kind, detail=named.help.code.partition("\n")[0], filter_text=sought)


def _keywords(cursor: Cursor) -> Iterator[_Offer]:
    words = [part.name for part in cursor.expected if not part.kind]
    if any(part.kind for part in cursor.expected):
        words += EXPRESSION_WORDS
    for word in dict.fromkeys([*words, "because"]):
        if word.isidentifier() and word in cursor.before.following:
            yield word, _Item(word, kind=_Kind.Keyword)


def _statements(cursor: Cursor, snippets: bool, markdown: bool) -> Iterator[_Offer]:
    taken = {slot_of(FORMS[line.form]) for line in _others(cursor) if _is_single(FORMS[line.form])}
    by_text: defaultdict[str, list[Form]] = defaultdict(list)
    for form in forms_in(cursor.kind):
        if slot_of(form) not in taken:
            by_text[_snippet(form) if snippets else form.opening.strip()].append(form)
    by_text.pop("", None)
    for text, forms in by_text.items():
        item = _Item(text, kind=_Kind.Keyword, documentation=marked_up(list(map(about_form, forms)), markdown))
        if snippets:
            item.label, item.filter_text = forms[0].usage, forms[0].opening.strip() or None
            item.kind, item.insert_text_format = _Kind.Snippet, types.InsertTextFormat.Snippet
        yield text, item


def _reason(cursor: Cursor) -> Iterator[_Offer]:
    """`because` may stand on the line below its statement."""
    above = [line for line in _others(cursor) if line.span[0] < cursor.line_start]
    if cursor.block and above and above[-1].because is None:
        yield "because", _Item("because", kind=_Kind.Keyword)


def _others(cursor: Cursor) -> list[Statement]:
    return [line for line in cursor.neighbours if isinstance(line, Statement) and line.span[0] != cursor.line_start]


def _is_single(form: Form) -> bool:
    """There may be any number of blocks that have a name."""
    return form.arguments[0][1] != "name" if "top" in form.blocks else not form.repeats


def _snippet(form: Form) -> str:
    text, stops = shortest_usage(form), count(1)
    if form is FORMS["version"]:
        return text.replace("VERSION", "1")
    text += '\n\tbecause "REASON"' * form.assumption
    text = re.sub("[A-Z]+", lambda word: f"${{{next(stops)}:{word[0]}}}", text)
    return text + " {\n\t$0\n}" * ("top" in form.blocks)
