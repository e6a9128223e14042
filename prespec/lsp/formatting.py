"""The layout of `prespec fmt`, as an edit."""

from lsprotocol import types

from prespec.formatting import safely_formatted
from prespec.lsp.document import Document
from prespec_compiler.diagnostics import PrespecError
from prespec_grammar.layout import Unparsable


def layout_edits(document: Document) -> list[types.TextEdit]:
    """No edit where `prespec fmt` would refuse the file."""
    if document.is_oversized:
        return []
    try:
        text = safely_formatted(document.content, document.uri)
    except (Unparsable, PrespecError):
        return []
    if text == document.text:
        return []
    return [types.TextEdit(document.positions.everything(), text)]
