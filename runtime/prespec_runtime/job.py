"""What the executor hands to an analysis, and what it gets back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Analysis, Claim
from prespec_runtime.arrays import Indices
from prespec_runtime.context import Context
from prespec_runtime.results.study import AnyFinding, ClaimResult
from prespec_runtime.tables.selection import Selection


class Part(NamedTuple):
    """The whole cohort, or one subgroup. `members` are positions in the selection; a cohort in pieces has none."""

    level: str | None
    members: Indices | slice
    alpha: float


@dataclass(frozen=True)
class Job:
    selection: Selection
    parts: list[Part]
    seed: int
    context: Context


@contextmanager
def in_part(call: Analysis, part: Part) -> Iterator[None]:
    """Name the analysis and the subgroup in an error that has no other place."""
    try:
        yield
    except PrespecError as error:
        place = f"the analysis `{call.name}`" + ("" if part.level is None else f', where `{call.by}` is "{part.level}"')
        raise PrespecError(*(replace(found, place=found.place or place) for found in error.diagnostics)) from None


class Answer(NamedTuple):
    """One part's finding, and how to read a claim from its unrounded intervals."""

    finding: AnyFinding
    judge: Callable[[Claim], ClaimResult]
