"""What the parts of one command share. It loads no numerical library."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from prespec_compiler.plan import ReadTable
from prespec_runtime.results.study import InputFile
from prespec_runtime.workers import Progress, Threads, Workers, no_progress

if TYPE_CHECKING:
    from prespec_runtime.checker import certificate
    from prespec_runtime.tables.typed import Held


@dataclass(frozen=True)
class Context:
    folder: Path
    files: Mapping[str, Path | Held]
    """Files and frames that stand in for the files that the spec names, by table."""
    progress: Progress = no_progress
    verifying: bool = False
    """If so, `proofs` are stored ones, which the analyses take out. Otherwise they look for their own, and add them."""
    proofs: dict[str, certificate.Analysis] = field(default_factory=dict)
    inputs: list[InputFile] = field(default_factory=list)
    """The files that analyses read for themselves."""
    workers: Workers = field(default_factory=Threads)
    keeps_points: bool = False
    """Whether the id 12.0 stays as it is, because the study was locked by a release that did not read it as 12."""
    digests_digits: bool = True
    """Whether an input's `values_sha256` covers the digits beyond a double's. In earlier releases' results it does not."""

    def source(self, call: ReadTable) -> Path | Held:
        return self.files.get(call.name, self.folder / call.path)

    def with_files(self, files: Mapping[str, Path | Held]) -> Context:
        """For another run on the same workers."""
        return Context(self.folder, files, workers=self.workers, keeps_points=self.keeps_points)
