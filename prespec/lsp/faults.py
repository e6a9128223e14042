"""The compiler's diagnostics, as the protocol has them."""

from lsprotocol import types

from prespec.lsp.document import Document
from prespec_compiler.diagnostics import Code, Diagnostic, Label, printable


def diagnostics(document: Document) -> list[types.Diagnostic]:
    return [_translated(document, diagnostic) for diagnostic in document.survey.diagnostics]


def _translated(document: Document, diagnostic: Diagnostic) -> types.Diagnostic:
    place, *others = diagnostic.labels or [Label((0, 0))]
    notes = ("here", place.text), ("why", diagnostic.reason), ("fix", diagnostic.remedy)
    return types.Diagnostic(
        document.positions.range(place.span),
        printable("\n".join([diagnostic.message, *(f"{head}: {text}" for head, text in notes if text)])),
        severity=types.DiagnosticSeverity.Error if diagnostic.is_error else types.DiagnosticSeverity.Warning,
        code=diagnostic.code.value,
        source="prespec",
        tags=[types.DiagnosticTag.Unnecessary] if diagnostic.code == Code.UNUSED else None,
        related_information=[
            types.DiagnosticRelatedInformation(document.location(label.span), printable(label.text or "see also"))
            for label in others
        ],
    )
