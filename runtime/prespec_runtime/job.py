"""What the executor hands to an analysis, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from prespec_compiler.plan import Claim
from prespec_runtime.arrays import Indices
from prespec_runtime.results import AnyFinding, ClaimResult, InputFile
from prespec_runtime.tables.selection import Selection


class Part(NamedTuple):
    """The whole cohort, or one subgroup. `members` are positions in the selection."""

    level: str | None
    members: Indices | slice
    alpha: float


@dataclass(frozen=True)
class Job:
    selection: Selection
    parts: list[Part]
    seed: int
    folder: Path
    inputs: list[InputFile] = field(default_factory=list)
    """An analysis adds any file that it reads itself."""


class Answer(NamedTuple):
    """One part's finding, and how to read a claim from its unrounded intervals."""

    finding: AnyFinding
    judge: Callable[[Claim], ClaimResult]
