"""From results to the document that every format prints."""

from prespec_grammar.highlight import pieces
from prespec_reports.document import Document
from prespec_reports.view import view
from prespec_runtime.results.study import Results


def document(results: Results) -> Document:
    return view(results, pieces(results.provenance.spec_text or ""))
