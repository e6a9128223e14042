"""What a run gives back."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from prespec import output
from prespec_compiler.diagnostics import counted
from prespec_runtime.results.study import NotEstimable, Results

if TYPE_CHECKING:
    import polars as pl

    from prespec_runtime.context import Context


@dataclass(frozen=True, repr=False)
class Outcome:
    """The tables have a row for the whole cohort, whose `group` is null, and one for each subgroup."""

    results: Results
    certificate: bytes
    """The content of certificate.json."""
    source: str
    """The text of the spec that was run."""
    added_to_lock: bool = False

    @staticmethod
    def of(results: Results, context: "Context", source: str, *, added_to_lock: bool = False) -> "Outcome":
        from prespec_runtime.checker.certificate import Certificate

        certificate = Certificate("prespec-certificate/1", results.provenance.plan_sha256, context.proofs)
        return Outcome(results, certificate.to_json(), source, added_to_lock)

    @property
    def claims(self) -> "pl.DataFrame":
        """Each claim's verdict, and the interval that it was read from."""
        from prespec.tidy import claims

        return claims(self.results)

    @property
    def models(self) -> "pl.DataFrame":
        """Each model's risk and regret, in every `compare` analysis."""
        from prespec.tidy import models

        return models(self.results)

    @property
    def pairs(self) -> "pl.DataFrame":
        """The first model's risk less the second's, in every `compare` analysis."""
        from prespec.tidy import pairs

        return pairs(self.results)

    @property
    def estimates(self) -> "pl.DataFrame":
        """The estimate and interval of every `effect` and `measure` analysis, or nulls where it is not estimable."""
        from prespec.tidy import estimates

        return estimates(self.results)

    @property
    def not_estimable(self) -> "pl.DataFrame":
        """Each analysis and subgroup that the data cannot support, with the reason."""
        from prespec.tidy import not_estimable

        return not_estimable(self.results)

    def html(self) -> str:
        from prespec.reporting import document
        from prespec_reports.html import render_html

        return render_html(document(self.results))

    def markdown(self) -> str:
        """The report for a pull request."""
        from prespec.reporting import document
        from prespec_reports.markdown import render_markdown

        return render_markdown(document(self.results))

    def summary(self) -> str:
        from prespec_reports.terminal import render_summary

        return render_summary(self.results)

    def shortfalls(self) -> list[str]:
        """Why the study does not pass `--strict`; empty if it does."""
        results = self.results
        out = ["the study is not registered"] * (results.registration.status == "unregistered")
        out += [f"the claim `{name}` is {c.verdict}" for name, c in results.claims.items() if c.verdict != "supported"]
        for name, finding in results.analyses.items():
            if isinstance(finding, NotEstimable):
                out.append(f"`{name}` is not estimable")
            parts = results.findings(name).values()
            if finding.not_estimable and any(part.target is not None for part in parts):
                out.append(
                    f"`{name}` has no interval to meet its target in {counted(len(finding.not_estimable), 'subgroup')}"
                )
            if any(part.target_met is False for part in parts):
                out.append(f"`{name}` misses its target")
        return out

    def save(self, folder: str | os.PathLike[str], formats: Iterable[str] = ()) -> None:
        """Write the report, the results and the certificate. If that fails, earlier output stays as it was.

        `formats` adds any of "md", "pdf", "csv" and "latex". Those that the folder already holds are drawn again.
        """
        records = {output.CERTIFICATE: self.certificate, output.RESULTS: self.results.to_json()}
        output.write(Path(folder), self.results, formats, records)

    def __repr__(self) -> str:
        results = self.results
        supported = sum(claim.verdict == "supported" for claim in results.claims.values())
        claims = f"{supported} of {counted(len(results.claims), 'claim')} supported" if results.claims else "no claims"
        return f"<Outcome {results.study.title!r}: {results.registration.status}, {claims}>"

    def _repr_html_(self) -> str:
        """The report in a frame of its own, so that its styles stay out of the notebook."""
        style = "width:100%;height:40em;border:1px solid #ccc;resize:vertical"
        return f'<iframe title="prespec report" sandbox="" style="{style}" srcdoc="{escape(self.html())}"></iframe>'
