"""What the executor hands to an analysis, and what it gets back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Analysis, Claim
from prespec_runtime.arrays import Indices
from prespec_runtime.checker import certificate
from prespec_runtime.results import AnyFinding, ClaimResult, InputFile
from prespec_runtime.tables.selection import Selection
from prespec_runtime.tables.typed import Held
from prespec_runtime.workers import Threads, Workers


class Part(NamedTuple):
    """The whole cohort, or one subgroup. `members` are positions in the selection."""

    level: str | None
    members: Indices | slice
    alpha: float


Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]
"""Opens a named task of some size, and gives a function that advances it."""


def no_progress(name: str, size: float) -> AbstractContextManager[Callable[[float], None]]:
    return nullcontext(lambda _: None)


@dataclass(frozen=True)
class Context:
    """What the analyses of one run share."""

    folder: Path
    files: Mapping[str, Path | Held]
    """Files and frames that stand in for the files that the spec names, by table."""
    progress: Progress = no_progress
    verifying: bool = False
    """If so, `proofs` are stored ones, which the analyses take out. Otherwise they look for their own, and add them."""
    proofs: dict[str, certificate.Analysis] = field(default_factory=dict)
    inputs: list[InputFile] = field(default_factory=list)
    """Every file that has been read."""
    workers: Workers = field(default_factory=Threads)


@dataclass(frozen=True)
class Job:
    selection: Selection
    parts: list[Part]
    seed: int
    context: Context
    labels: Mapping[str, str] = field(default_factory=dict)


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
