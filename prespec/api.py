"""The Python API. The numerical libraries are imported only when a study runs."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from prespec.files import OUTPUTS, write_together
from prespec.progress import progress_bar
from prespec.version import VERSION
from prespec_compiler.compiler import MAX_SPEC_SIZE, compile_spec
from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, did_you_mean, listing, refusal, render
from prespec_compiler.plan import Measure, Plan
from prespec_runtime.results import Provenance, Results

if TYPE_CHECKING:
    from prespec.lock.registry import Registry
    from prespec_runtime.job import Context
    from prespec_runtime.prospects import Prospects
    from prespec_runtime.rehearsal.record import Rehearsal

StrPath = str | os.PathLike[str]
Data = Mapping[str, StrPath] | None
RUNS = 500


class SpecError(PrespecError):
    """Every independent fault in a spec, with the text that they point into."""

    def __init__(self, path: Path, source: str, diagnostics: tuple[Diagnostic, ...]) -> None:
        super().__init__(*diagnostics)
        self.path, self.source = path, source

    def __str__(self) -> str:
        return "\n".join(render(diagnostic, self.source, str(self.path)) for diagnostic in self.diagnostics)


class Registered(NamedTuple):
    digest: str
    outcomes_present: bool
    document: Path


class Amended(NamedTuple):
    digest: str
    outcomes_present: bool
    changes: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    results: Results
    certificate: bytes
    """The content of certificate.json."""
    added_to_lock: bool = False

    def html(self) -> str:
        from prespec_reports.html import render_html

        return render_html(self.results)

    def summary(self) -> str:
        from prespec_reports.terminal import render_summary

        return render_summary(self.results)

    def shortfalls(self) -> list[str]:
        """Why the study does not pass `--strict`; empty if it does."""
        results = self.results
        out = ["the study is not registered"] * (results.registration.status == "unregistered")
        out += [f"the claim `{name}` is {c.verdict}" for name, c in results.claims.items() if c.verdict != "supported"]
        for name, finding in results.analyses.items():
            if any(part.target_met is False for part in (finding, *finding.groups.values())):
                out.append(f"`{name}` misses its target")
        return out

    def save(self, folder: StrPath) -> None:
        """Write the report, the results and the certificate. If that fails, earlier output stays as it was."""
        contents = self.certificate, self.results.to_json(), self.html().encode()
        write_together(Path(folder), dict(zip(OUTPUTS, contents, strict=True)))


@dataclass(frozen=True)
class Spec:
    """A spec that has passed every check."""

    path: Path
    source: str
    sha256: str
    plan: Plan
    advice: tuple[Diagnostic, ...]

    def run(self, data: Data = None, *, progress: bool = False) -> Outcome:
        """Run the study. `data` gives other files for the tables that it names; `progress` shows a bar for long work.

        A locked study is held to its lock, and its first run adds the digests of the outcomes to it.
        """
        from prespec.lock.inputs import Inputs
        from prespec.lock.standing import standing
        from prespec_runtime.checker.certificate import Certificate
        from prespec_runtime.executor import execute
        from prespec_runtime.tables.shelf import read_tables

        registry, context = self._registry(data), self._context(data, progress)
        registry.require_plan()
        inputs = Inputs(self.plan, context.folder, read_tables(self.plan, context.folder, context.files))
        registry.require_data(inputs)
        results = execute(self.plan, context, self._provenance(), inputs.tables)
        before = registry.lock
        registry.record_run(inputs)
        results = replace(results, registration=standing(registry, results.provenance))
        certificate = Certificate("prespec-certificate/1", self.plan.digest(), context.proofs).to_json()
        return Outcome(results, certificate, added_to_lock=registry.lock is not before)

    def check_data(self, data: Data = None) -> list[str]:
        """Validate the data and say how they were read. No outcome is computed or shown."""
        from prespec_runtime.inspection import inspect_data

        return inspect_data(self.plan, self._context(data))

    def verify(
        self, folder: StrPath, data: Data = None, *, signers: StrPath | None = None, roots: StrPath | None = None
    ) -> list[str]:
        """Check a run's output against this spec, its lock and its data. Says what was checked, or raises `VerificationError`."""
        from prespec.lock.audit import checked_evidence
        from prespec.verification import verify

        registry = self._registry(data)
        checked = verify(registry, self._provenance(), Path(folder))
        return checked + checked_evidence(registry, _optional(signers), _optional(roots))

    def prospects(self, data: Data = None) -> "Prospects":
        """Whether the targets can be met, from frozen columns and `planning` values."""
        from prespec_runtime.planning import prospects

        return prospects(self.plan, self._context(data))

    def rehearse(self, data: Data = None, *, runs: int = RUNS, progress: bool = False) -> "Rehearsal":
        """Run the analyses on simulated outcomes."""
        from prespec_runtime.rehearsal.rehearse import rehearse

        return rehearse(self.plan, self._context(data, progress), runs)

    def lock(self, data: Data = None, *, sign: StrPath | None = None, timestamp: str | None = None) -> Registered:
        """Register the plan and the frozen values in NAME.lock. `sign` is an SSH key, and `timestamp` an authority's URL."""
        from prespec.lock.registry import Evidence

        registry = self._registry(data)
        document = registry.register(Evidence(_optional(sign), timestamp))
        head = registry.required().head
        return Registered(head.digest, head.outcomes_present, document)

    def amend(
        self, reason: str, data: Data = None, *, sign: StrPath | None = None, timestamp: str | None = None
    ) -> Amended:
        """Add what has changed to the lock."""
        from prespec.lock.registry import Evidence

        registry = self._registry(data)
        registry.amend(reason, Evidence(_optional(sign), timestamp))
        head = registry.required().head
        return Amended(head.digest, head.outcomes_present, head.changes)

    def diff(self, revision: str | None = None, data: Data = None) -> list[str]:
        """The changes in meaning since the lock, or since a git revision."""
        from prespec.lock.revisions import since_lock, since_revision

        registry = self._registry(data)
        return since_lock(registry) if revision is None else since_revision(registry, self.path, revision)

    def bundle(self, folder: StrPath, archive: StrPath, data: Data = None, *, with_data: bool = False) -> list[str]:
        """Verify a run's output, and put it in a zip file with the spec and the lock. Gives the names in the archive."""
        from prespec.bundle import write_bundle

        self.verify(folder, data)
        return write_bundle(self.plan, self.path, Path(folder), Path(archive), self._files(data) if with_data else None)

    def sample(
        self,
        sheet: StrPath,
        analysis: str | None = None,
        show: Sequence[str] = (),
        data: Data = None,
    ) -> list[str]:
        """Draw a `measure` analysis's audit, write the raters' sheet as .xlsx or .csv, and give the keys that were drawn."""
        from prespec.sheets import as_csv, as_workbook
        from prespec_runtime.measure.sampling import draw, raters_sheet
        from prespec_runtime.tables.shelf import early_frames

        sheet, names = Path(sheet), [call.name for call in self.plan.analyses if isinstance(call, Measure)]
        chosen = [call for call in self.plan.analyses if isinstance(call, Measure) and analysis in (None, call.name)]
        if len(chosen) != 1:
            remedy = (
                f"Choose {listing(names, last='or')} with `--analysis`." if names else "Only `measure` has an audit."
            )
            raise refusal(Code.UNKNOWN_NAME, "a sample needs one `measure` analysis", remedy, place=str(self.path))
        if sheet.exists() or sheet.suffix not in (".xlsx", ".csv"):
            message = (
                f"`{sheet.name}` already exists, and may hold labels" if sheet.exists() else "a sheet is .xlsx or .csv"
            )
            raise refusal(Code.FILE, message, "Give another name with `--out`.", place=str(sheet))
        registry = self._registry(data)
        registry.require_plan()
        registry.require_data(inputs := registry.so_far())
        frames = early_frames(self.plan, inputs.tables)
        if (frame := frames.get(chosen[0].cohort)) is None:
            raise refusal(
                Code.FILE, "the file of documents is absent or empty", "Collect them first.", place=str(self.path)
            )
        keys, header, rows = raters_sheet(chosen[0], frame, draw(chosen[0], frame, self.plan.study.seed), show)
        registry.record_sample(inputs, chosen[0].name, keys)
        write_together(sheet.parent, {sheet.name: (as_csv if sheet.suffix == ".csv" else as_workbook)(header, rows)})
        return keys

    def _registry(self, data: Data) -> "Registry":
        from prespec.lock.registry import Registry

        return Registry.of(self.plan, self.path, self._files(data))

    def _context(self, data: Data, progress: bool = False) -> "Context":
        from prespec_runtime.job import Context, no_progress

        return Context(self.path.parent, self._files(data), progress_bar if progress else no_progress)

    def _provenance(self) -> Provenance:
        return Provenance(VERSION, self.path.name, self.sha256, self.plan.digest())

    def _files(self, data: Data) -> dict[str, Path]:
        files = {name: Path(path) for name, path in (data or {}).items()}
        tables = [table.name for table in self.plan.tables]
        for name in sorted(files.keys() - set(tables)):
            remedy = did_you_mean(name, tables) or f"The tables are {listing(tables)}."
            raise refusal(Code.UNKNOWN_NAME, f"the spec has no `data` block `{name}`", remedy, place=str(self.path))
        return files


def _optional(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def read_spec(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4 * MAX_SPEC_SIZE + 4)
    except OSError as error:
        raise refusal(
            Code.FILE, f"cannot read the spec: {error.strerror}", "Check the path.", place=str(path)
        ) from None


def load(path: StrPath) -> Spec:
    """Read and check a spec, or raise `SpecError`. No data file is opened."""
    path = Path(path)
    raw = read_spec(path)
    source, plan, diagnostics = compile_spec(raw.decode("utf-8-sig", errors="replace"))
    if plan is None:
        raise SpecError(path, source, diagnostics)
    return Spec(path, source, hashlib.sha256(raw).hexdigest(), plan, diagnostics)
