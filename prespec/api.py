"""The Python API. The numerical libraries are imported only when a study runs."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from prespec.files import OUTPUTS, write_together
from prespec.progress import progress_bar
from prespec.version import VERSION
from prespec_compiler.compiler import MAX_SPEC_SIZE, compile_spec
from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, did_you_mean, listing, refusal, render
from prespec_compiler.plan import Measure, Plan
from prespec_runtime.results import Prospects, Provenance, Results

StrPath = str | os.PathLike[str]


class SpecError(PrespecError):
    """Every independent fault in a spec, with the text that they point into."""

    def __init__(self, path: Path, source: str, diagnostics: tuple[Diagnostic, ...]) -> None:
        super().__init__(*diagnostics)
        self.path, self.source = path, source

    def __str__(self) -> str:
        return "\n".join(render(diagnostic, self.source, str(self.path)) for diagnostic in self.diagnostics)


@dataclass(frozen=True)
class Outcome:
    results: Results
    certificate: bytes
    """The content of certificate.json."""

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

    def run(self, data: Mapping[str, StrPath] | None = None, *, progress: bool = False) -> Outcome:
        """Run the study. `data` gives other files for the tables that it names; `progress` shows a bar for long work."""
        from prespec_runtime.checker.certificate import Certificate
        from prespec_runtime.executor import execute
        from prespec_runtime.job import Context, no_progress

        context = Context(self.path.parent, self._files(data), progress_bar if progress else no_progress)
        results = execute(self.plan, context, self._provenance())
        return Outcome(results, Certificate("prespec-certificate/1", self.plan.digest(), context.proofs).to_json())

    def verify(self, folder: StrPath, data: Mapping[str, StrPath] | None = None) -> list[str]:
        """Check a run's output against this spec and its data. Says what was checked, or raises `VerificationError`."""
        from prespec.verification import verify

        return verify(self.plan, self._provenance(), self.path.parent, self._files(data), Path(folder))

    def prospects(self) -> Prospects:
        """The refresh plan of each `measure` analysis, from its `planning` values. Reads no data."""
        from prespec_runtime.planning import prospects

        return prospects(self.plan)

    def sample(
        self,
        sheet: StrPath,
        analysis: str | None = None,
        show: Sequence[str] = (),
        data: Mapping[str, StrPath] | None = None,
    ) -> list[str]:
        """Draw a `measure` analysis's audit, write the raters' sheet as .xlsx or .csv, and give the keys that were drawn."""
        from prespec.sheets import as_csv, as_workbook
        from prespec_runtime.measure.sampling import draw, raters_sheet
        from prespec_runtime.tables.shelf import early_frames, read_tables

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
        frames = early_frames(self.plan, read_tables(self.plan, self.path.parent, self._files(data), early=True))
        if (frame := frames.get(chosen[0].cohort)) is None:
            raise refusal(
                Code.FILE, "the file of documents is absent or empty", "Collect them first.", place=str(self.path)
            )
        keys, header, rows = raters_sheet(chosen[0], frame, draw(chosen[0], frame, self.plan.study.seed), show)
        write_together(sheet.parent, {sheet.name: (as_csv if sheet.suffix == ".csv" else as_workbook)(header, rows)})
        return keys

    def _provenance(self) -> Provenance:
        return Provenance(VERSION, self.path.name, self.sha256, self.plan.digest())

    def _files(self, data: Mapping[str, StrPath] | None) -> dict[str, Path]:
        files = {name: Path(path) for name, path in (data or {}).items()}
        tables = [table.name for table in self.plan.tables]
        for name in sorted(files.keys() - set(tables)):
            remedy = did_you_mean(name, tables) or f"The tables are {listing(tables)}."
            raise refusal(Code.UNKNOWN_NAME, f"the spec has no `data` block `{name}`", remedy, place=str(self.path))
        return files


def load(path: StrPath) -> Spec:
    """Read and check a spec, or raise `SpecError`. No data file is opened."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            raw = file.read(4 * MAX_SPEC_SIZE + 4)
    except OSError as error:
        raise refusal(
            Code.FILE, f"cannot read the spec: {error.strerror}", "Check the path.", place=str(path)
        ) from None
    source, plan, diagnostics = compile_spec(raw.decode("utf-8-sig", errors="replace"))
    if plan is None:
        raise SpecError(path, source, diagnostics)
    return Spec(path, source, hashlib.sha256(raw).hexdigest(), plan, diagnostics)
