"""What each kind of analysis gives the report."""

from importlib import import_module
from typing import Any, Protocol, cast

from prespec_reports.document import Block
from prespec_runtime.results.finding import Finding
from prespec_runtime.results.study import ClaimResult


class Kind(Protocol):
    """The module `prespec_reports.KIND`, where KIND is the tag of the finding."""

    def headline(self, finding: Any) -> str: ...

    def claim_words(self, result: ClaimResult, finding: Any) -> tuple[str, str]:
        """What the claim says, and the evidence on it."""

    def blocks(self, finding: Any, claims: list[ClaimResult]) -> list[Block]: ...

    def method(self, finding: Any) -> str: ...

    def checks(self, finding: Any) -> list[str]: ...


def kind_of(finding: Finding) -> Kind:
    return cast(Kind, import_module(f"prespec_reports.{finding.__struct_config__.tag}"))
