"""The protocol: keep the open documents, and hand each request to its feature."""

import asyncio
import gc
import sys
from typing import Any, BinaryIO, cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from prespec.lsp import completion, faults, formatting, navigation
from prespec.lsp.cursor import cursor_at
from prespec.lsp.document import Document
from prespec.version import VERSION
from prespec_grammar.parser import ParsedLines, line_parser

_QUIET_SECONDS = 0.002
"""Long enough to read an edit that is already waiting, so that a slow spec is checked once for a burst of them."""


class Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts are asked for, because pygls would apply a partial edit to lines that it also cuts at U+2028.
        super().__init__("prespec", VERSION, types.TextDocumentSyncKind.Full)
        self.documents: dict[str, Document] = {}
        self._checks: dict[str, asyncio.TimerHandle] = {}

    def update(self, uri: str, text: str, version: int) -> None:
        last = self.forget(uri)
        encoding = self.workspace.position_encoding or types.PositionEncodingKind.Utf16
        document = self.documents[uri] = Document(uri, text, encoding, last.parsed if last else ParsedLines())
        self._checks[uri] = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._publish, document, version)

    def forget(self, uri: str) -> Document | None:
        if check := self._checks.pop(uri, None):
            check.cancel()
        return self.documents.pop(uri, None)

    def document(self, named: types.TextDocumentIdentifier) -> Document:
        """One that is not open is empty: the server reads no files."""
        return self.documents.get(named.uri) or Document(named.uri, "", types.PositionEncodingKind.Utf16, ParsedLines())

    def capability(self, path: str) -> Any:
        """None if the client left out any step of the path."""
        part: object = self.client_capabilities
        for name in path.split("."):
            part = getattr(part, name, None)
        return part

    def takes_markdown(self, capability: str) -> bool:
        return types.MarkupKind.Markdown in (self.capability(capability) or ())

    def _publish(self, document: Document, version: int) -> None:
        found = faults.diagnostics(document)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(document.uri, found, version))


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def _open(params: types.DidOpenTextDocumentParams) -> None:
    server.update(params.text_document.uri, params.text_document.text, params.text_document.version)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def _change(params: types.DidChangeTextDocumentParams) -> None:
    if params.content_changes:
        server.update(params.text_document.uri, params.content_changes[-1].text, params.text_document.version)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _close(params: types.DidCloseTextDocumentParams) -> None:
    server.forget(params.text_document.uri)
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["`"]))
def _complete(params: types.CompletionParams) -> list[types.CompletionItem]:
    document = server.document(params.text_document)
    if (cursor := cursor_at(document, params.position)) is None:
        return []
    snippets = server.capability("text_document.completion.completion_item.snippet_support")
    markdown = server.takes_markdown("text_document.completion.completion_item.documentation_format")
    return completion.completions(document, cursor, snippets=bool(snippets), markdown=markdown)


@server.feature(types.TEXT_DOCUMENT_HOVER)
def _hover(params: types.HoverParams) -> types.Hover | None:
    document, markdown = (
        server.document(params.text_document),
        server.takes_markdown("text_document.hover.content_format"),
    )
    cursor = cursor_at(document, params.position)
    return navigation.hover(document, cursor, markdown=markdown) if cursor else None


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def _definition(params: types.DefinitionParams) -> types.Location | None:
    document = server.document(params.text_document)
    cursor = cursor_at(document, params.position)
    return navigation.definition(document, cursor) if cursor else None


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _symbols(params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    return navigation.outline(server.document(params.text_document))


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def _format(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    return formatting.layout_edits(server.document(params.text_document))


class _Replies:
    """Standard output. A reply that cannot be sent ends the server, where pygls would log a traceback and go on."""

    failure: OSError | None = None

    def write(self, data: bytes) -> None:
        try:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        except OSError as error:
            self.failure = error
            raise SystemExit from error

    def flush(self) -> None:
        """Each reply is flushed as it is written."""

    def close(self) -> None:
        """Standard output stays open until the program ends."""


def serve() -> None:
    """Answer on standard input and output until the client leaves."""
    line_parser()
    # What is loaded now lives as long as the process. Without it to scan, collections are short enough to be frequent.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)

    replies = _Replies()
    server.start_io(stdout=cast(BinaryIO, replies))
    if replies.failure:
        raise replies.failure
