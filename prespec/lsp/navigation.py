"""Hover, go to definition, and the outline."""

from lsprotocol import types

from prespec.lsp.cursor import Cursor
from prespec.lsp.document import Document
from prespec.lsp.helptext import Help, about_form, marked_up
from prespec.lsp.names import named_at
from prespec_compiler.diagnostics import printable
from prespec_compiler.expressions import names_in
from prespec_compiler.statements import FORMS
from prespec_grammar.syntax import Statement

_BECAUSE = Help('because "TEXT"', "The reason for the statement, which the report prints beside it.")


def hover(document: Document, cursor: Cursor, *, markdown: bool) -> types.Hover | None:
    word = document.excerpt(cursor.word)
    if not word:
        return None
    if named := named_at(document, cursor):
        helps = [named.help]
    elif statement := document.statement_at(cursor.word[0]):
        helps = [about_form(FORMS[statement.form])]
    elif word == "because":
        helps = [_BECAUSE]
    else:
        helps = [about_form(part.form) for part in cursor.expected if not part.kind and part.name == word]
    return types.Hover(marked_up(helps, markdown), document.positions.range(cursor.word)) if helps else None


def definition(document: Document, cursor: Cursor) -> types.Location | None:
    named = named_at(document, cursor)
    return document.location(named.span) if named and named.span else None


def outline(document: Document) -> list[types.DocumentSymbol]:
    """The blocks, each with the names that it declares."""
    symbols = []
    for block in document.survey.spec.blocks:
        header = block.header
        if isinstance(header, Statement) and header.form != "version":
            end = (block.inside or header.span)[1]
            extent = document.positions.range((header.span[0], end + (document.excerpt((end, end + 1)) == "}")))
            name = header.args[0].span if header.args[0] else header.span
            symbols.append(
                types.DocumentSymbol(
                    printable(document.excerpt(name)),
                    types.SymbolKind.Module,
                    extent,
                    document.positions.range(name),
                    header.form,
                    children=[
                        one for line in block.body if isinstance(line, Statement) for one in _declared(document, line)
                    ],
                )
            )
    return symbols


def _declared(document: Document, statement: Statement) -> list[types.DocumentSymbol]:
    form = FORMS[statement.form]
    if not (form.keyword in ("let", "forecast", "claim", "restrict") or (form.repeats and "data" in form.blocks)):
        return []
    detail = form.keyword if form.keyword.isidentifier() else None
    places = [
        (printable(document.excerpt(name.span)), document.positions.range(name.span))
        for name in names_in(statement.args[0])
    ]
    return [types.DocumentSymbol(name, types.SymbolKind.Field, place, place, detail) for name, place in places]
