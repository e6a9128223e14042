"""The layout of `prespec fmt`, as an edit."""

from lsprotocol import types

from prespec.lsp.document import Document
from prespec_compiler.compiler import MAX_SPEC_SIZE
from prespec_grammar.layout import Unparsable, formatted


def layout_edits(document: Document) -> list[types.TextEdit]:
    """No edit if the spec has a syntax error, or is too long before or after."""
    if document.is_oversized:
        return []
    try:
        text = formatted(document.content)
    except Unparsable:
        return []
    if text == document.text or len(text) > MAX_SPEC_SIZE:
        return []
    return [types.TextEdit(document.positions.everything(), text)]
