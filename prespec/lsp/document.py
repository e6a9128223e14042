"""One version of an open spec. Nothing is worked out until it is asked for."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from lsprotocol import types

from prespec.lsp.positions import BOM, Positions
from prespec_compiler.compiler import MAX_SPEC_SIZE, Survey, survey
from prespec_grammar.parser import ParsedLines
from prespec_grammar.syntax import Span, Statement


@dataclass
class Document:
    uri: str
    text: str
    """As the client has it."""
    encoding: str
    parsed: ParsedLines
    """Shared by all versions of the document."""

    @cached_property
    def content(self) -> str:
        return self.text.removeprefix(BOM)

    @property
    def is_oversized(self) -> bool:
        return len(self.content) > MAX_SPEC_SIZE

    @cached_property
    def survey(self) -> Survey:
        return survey(self.content, self.parsed)

    @cached_property
    def positions(self) -> Positions:
        return Positions("" if self.is_oversized else self.text, self.encoding)

    def location(self, span: Span) -> types.Location:
        return types.Location(self.uri, self.positions.range(span))

    def excerpt(self, span: Span) -> str:
        return self.survey.spec.source[slice(*span)]

    def statement_at(self, offset: int) -> Statement | None:
        at = bisect_right(self._statements, offset, key=lambda statement: statement.span[0]) - 1
        return self._statements[at] if at >= 0 and offset < self._statements[at].span[1] else None

    @cached_property
    def _statements(self) -> list[Statement]:
        lines = (line for block in self.survey.spec.blocks for line in (block.header, *block.body))
        return [line for line in lines if isinstance(line, Statement)]
