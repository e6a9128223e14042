"""Check a folder of output against the spec and the data.

The study is run again, with the stored proofs in place of a search for new ones. So the problems come from the spec
and the data, and only the checker reads the certificate. A folder without a certificate has its proofs looked for again.
"""

import dataclasses
import json
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from prespec.agreement import TOLERANCE, differences
from prespec.causes import Causes, contradictions
from prespec.files import without_repeats
from prespec.listing import listed
from prespec.lock.audit import CheckedStanding, checked_standing, require_no_cautions, require_same_lock
from prespec.lock.earlier_releases import EARLIER_RELEASES
from prespec.lock.inputs import Inputs, is_at_hand
from prespec.lock.registry import Registry
from prespec.output import CERTIFICATE, RESULTS
from prespec.output_checks import check_stamps, checked_formats, html_agrees
from prespec_compiler.compiler import compile_spec
from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, VerificationError, counted, listing, refusal
from prespec_compiler.meaning import in_the_words_of, same_meaning
from prespec_runtime.checker.bounds import Rejected
from prespec_runtime.checker.certificate import Certificate
from prespec_runtime.context import Context
from prespec_runtime.executor import execute
from prespec_runtime.results.cautions import Caution
from prespec_runtime.results.study import InputFile, Provenance, Results, Verdict
from prespec_runtime.tables.shelf import AnyTable, used_tables

_ABOUT_THE_FILE = ("file", "sha256", "reading")
_REMEDIES = {
    Code.CHANGED_SPEC: "Verify against the spec that was run, or run the study again.",
    Code.CHANGED_DATA: "Verify against the data that were used, or run the study again.",
    Code.ALTERED_OUTPUT: "Do not rely on this folder. Run the study again.",
}
_CAUSES = {
    Code.CHANGED_SPEC: "the spec has changed",
    Code.CHANGED_DATA: "the data have changed",
    Code.ALTERED_OUTPUT: "the output was altered",
}


class _Mismatch(Exception):
    """Something does not agree; `verify` works out why."""


class _Inconclusive(_Mismatch):
    """Something does not agree, and an honest run elsewhere could be the cause."""


def verify(registry: Registry, now: Provenance, folder: Path, *, require_blind: bool = False) -> list[str]:
    """Says what was checked and what was not, or raises `VerificationError`."""
    attempt = _Attempt(registry, now, folder)
    try:
        checked, cautions = attempt.compare()
    except _Mismatch as mismatch:
        raise attempt.explained(mismatch) from None

    if require_blind:
        require_no_cautions(cautions, registry.path)
    return checked


class _Attempt:
    """A folder's records, and as much of a new run as there was before something failed to agree."""

    def __init__(self, registry: Registry, now: Provenance, folder: Path) -> None:
        self.registry, self.now, self.folder = registry, now, folder
        self.first_plan = registry.lock.plan(0) if registry.lock else registry.plan
        try:
            self.results_bytes = (folder / RESULTS).read_bytes()
            self.certificate_bytes = (folder / CERTIFICATE).read_bytes() if (folder / CERTIFICATE).exists() else None
            self.written = json.loads(self.results_bytes, object_pairs_hook=without_repeats)
            self.made_by, self.format = str(self.written["provenance"]["prespec"]), str(self.written["format"])
        except OSError as error:
            raise self._unreadable(error) from None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise self._failure(Code.ALTERED_OUTPUT, "results.json is not a file of results") from None

        self.context = dataclasses.replace(registry.context, verifying=self.certificate_bytes is not None)
        if self.made_by in EARLIER_RELEASES:
            # A lock decides how ids are read, so that the results' word on their release cannot choose the folds.
            keeps_points = registry.lock is None or self.context.keeps_points
            self.context = dataclasses.replace(self.context, digests_digits=False, keeps_points=keeps_points)
        self.tables: dict[str, AnyTable] = {}
        self.stored: Results | None = None
        self.fresh: Results | None = None

    def compare(self) -> tuple[list[str], list[Caution]]:
        """What was checked, and the registration's cautions."""
        stored = self.stored = _decoded(self.results_bytes, Results, RESULTS)
        check_stamps(self.folder, stored)
        certificate = (
            None if self.certificate_bytes is None else _decoded(self.certificate_bytes, Certificate, CERTIFICATE)
        )
        self._require_same_plan(stored, certificate)
        require_same_lock(self.registry, stored.registration)

        self.context.proofs.update(certificate.analyses if certificate else {})
        fresh, of_the_lock = _run_again(self.registry, self.context, stored, self.tables)
        self.fresh = fresh
        if certificate and self.context.proofs:
            raise _Mismatch(f"certificate.json has proofs for {listing(list(self.context.proofs))}, which needs none")
        searched = list(self.context.proofs)

        written = _with_defaults(self.written, json.loads(stored.to_json()))
        entry = self.registry.lock.with_verdicts if self.registry.lock else None
        causes = Causes(self.registry.plan, self.first_plan, stored, fresh, searched, entry.claims if entry else None)
        found = causes.sort(list(differences(written, _as_stored(fresh, stored))))
        if found.altered:
            raise _Mismatch(str(found.altered[0]))
        for cause, difference in found.inconclusive.items():
            raise _Inconclusive(f"{cause}; {difference}")

        checked = [
            *_what_was_checked(stored, fresh, certificate, searched, self.now),
            *(f"NOT CHECKED: {listing(places)} in results.json, {why}." for why, places in found.unchecked.items()),
            *checked_formats(self.folder, stored),
            *of_the_lock.checked,
        ]
        return checked, of_the_lock.cautions

    def _require_same_plan(self, stored: Results, certificate: Certificate | None) -> None:
        if certificate and stored.provenance.plan_sha256 != certificate.plan_sha256:
            raise _Mismatch("results.json and certificate.json are of different plans")
        if stored.provenance.plan_sha256 != self.now.plan_sha256:
            if self.made_by == self.now.prespec:
                raise self._failure(Code.CHANGED_SPEC, "its plan is not the one that was run")
            raise _Mismatch("the plan's digest differs, which a changed spec would also cause")
        _check_listing(stored.provenance.spec_text, self.now.spec_text or "")
        if self.registry.lock and (as_run := compile_spec(stored.provenance.spec_text or "").plan):
            # The spec may have been reworded since the run.
            self.registry.plan = in_the_words_of(self.registry.plan, as_run)

    def explained(self, mismatch: _Mismatch) -> VerificationError:
        """The failure, under its likeliest cause. Every cause but an alteration rests on the results' own word."""
        stored = self.stored
        if stored and (contradiction := next(contradictions(stored, self.registry.plan, self.first_plan), None)):
            return self._failure(Code.ALTERED_OUTPUT, contradiction)

        if stored and (changed := _changed_tables(stored, _read(self.tables, self.context), mismatch, self.folder)):
            return self._with_verdicts(
                Code.CHANGED_DATA, f"{_CAUSES[Code.CHANGED_DATA]}: {changed}", _REMEDIES[Code.CHANGED_DATA]
            )

        if self.made_by != self.now.prespec or self.format != "prespec-results/1":
            versions = (
                f"it says {self.format[:40]} and prespec {self.made_by[:40]}, and this is prespec {self.now.prespec}"
            )
            remedy = "The folder is not verified. Verify with that version of prespec, or run the study again."
            return self._with_verdicts(
                Code.OTHER_VERSION, f"the output is from another version: {versions}; {mismatch}", remedy
            )

        if isinstance(mismatch, _Inconclusive):
            needs = "the certificate and " if self.certificate_bytes is None and self.context.proofs else ""
            remedy = f"The folder is not verified. Verify with {needs}the versions in its `provenance.environment`."
            return self._with_verdicts(Code.OTHER_VERSION, f"the output cannot be confirmed here: {mismatch}", remedy)

        return self._failure(Code.ALTERED_OUTPUT, str(mismatch))

    def _with_verdicts(self, code: Code, message: str, remedy: str) -> VerificationError:
        """A failure that also says whether the verdicts are those of a new run, since its stated cause may be forged."""
        fresh = self.fresh or self._run_without_proofs()
        if fresh is None:
            reason = "No verdict could be checked."
        elif others := _other_verdicts(self.written, fresh):
            reason = f"THE VERDICTS DIFFER: {listing(others, '')}."
            remedy = f"Do not rely on these verdicts. {remedy}"
        else:
            reason = "A new run here gives the same verdicts as results.json." if fresh.claims else ""
        return VerificationError(Diagnostic(code, message, reason=reason, remedy=remedy, place=str(self.folder)))

    def _run_without_proofs(self) -> Results | None:
        with suppress(PrespecError):
            return execute(self.registry.plan, self.context.with_files(self.context.files), self.now)
        return None

    def _unreadable(self, error: OSError) -> PrespecError:
        """A wrong path or a lack of permission says nothing against the authors."""
        message = f"cannot read {Path(error.filename).name}: {error.strerror}"
        if isinstance(error, FileNotFoundError) and any(
            (self.folder / name).exists() for name in (CERTIFICATE, "report.html")
        ):
            return self._failure(Code.ALTERED_OUTPUT, message)
        return refusal(Code.FILE, message, "Give a readable folder that `prespec run` wrote.", place=str(self.folder))

    def _failure(self, code: Code, detail: str) -> VerificationError:
        return VerificationError(
            Diagnostic(code, f"{_CAUSES[code]}: {detail}", remedy=_REMEDIES[code], place=str(self.folder))
        )


def _other_verdicts(written: Any, fresh: Results) -> list[str]:
    """A clause for each verdict of results.json, which may be in any format, that the new run does not give."""
    clauses = []
    for words, path, results in (
        ("", ("claims",), fresh.claims),
        (" as registered", ("registration", "as_registered"), fresh.registration.as_registered or {}),
    ):
        for name, result in results.items():
            try:
                verdict = reduce(getitem, (*path, name, "verdict"), written)
            except (LookupError, TypeError):
                verdict = None
            if verdict != result.verdict:
                stated = verdict if verdict in get_args(Verdict) else "absent"
                clauses.append(f"`{name}`{words} is {stated} in results.json and {result.verdict} in a new run")

    named = written.get("claims")
    unplanned = [name[:40] for name in named if name not in fresh.claims] if isinstance(named, dict) else []
    return clauses + [f"`{name}` is no claim of this spec" for name in unplanned]


def _decoded(data: bytes, kind: Any, name: str) -> Any:
    try:
        return msgspec.json.decode(data, type=kind, strict=kind is Certificate)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise _Mismatch(f"{name} is not in its format ({error})") from None


def _check_listing(stored: str | None, now: str) -> None:
    """The report lists this text. A comment in it would be shown, and yet be no part of the plan."""
    if stored is None or stored == now:
        return
    if (plan := compile_spec(stored).plan) is None or not same_meaning(plan, compile_spec(now).plan or plan):
        raise _Mismatch("in results.json, `provenance.spec_text` is not the plan that was run")
    if listed(stored) != stored:
        raise _Mismatch("in results.json, `provenance.spec_text` has comments, or is not laid out as prespec does it")


def _run_again(
    registry: Registry, context: Context, stored: Results, tables: dict[str, AnyTable]
) -> tuple[Results, CheckedStanding]:
    """`tables` gets those that were opened, even if the run then fails."""
    plan = registry.plan
    try:
        tables.update((inputs := Inputs.read(plan, context)).tables)
        with registry.holding(inputs):
            fresh = execute(plan, context, stored.provenance, tables)
        checked = checked_standing(registry, inputs, replace(fresh, registration=stored.registration))
        return replace(fresh, registration=checked.registration), checked
    except VerificationError:
        raise
    except Rejected as rejection:
        raise _Mismatch(f"certificate.json is rejected: {rejection}") from None
    except PrespecError as error:
        first = error.diagnostics[0]
        sources = [*map(context.source, used_tables(plan)), *map(context.folder.joinpath, plan.matrices)]
        if first.code == Code.FILE and not all(map(is_at_hand, sources)):
            raise
        raise _Mismatch(f"the study no longer runs ({first.place}: {first.message})") from error


def _with_defaults(written: Any, opened: Any) -> Any:
    """A key that the file lacks has its default, which is what a report would show. Keys that it adds are kept."""
    if isinstance(written, dict) and isinstance(opened, dict):
        return opened | {key: _with_defaults(value, opened.get(key)) for key, value in written.items()}
    if isinstance(written, list) and isinstance(opened, list):
        return [_with_defaults(*pair) for pair in zip(written, opened, strict=True)]
    return written


def _read(tables: dict[str, AnyTable], context: Context) -> list[InputFile]:
    with suppress(PrespecError):
        return [*(table.describe(with_digits=context.digests_digits) for table in tables.values()), *context.inputs]
    return []


def _changed_tables(stored: Results, read: list[InputFile], mismatch: _Mismatch, folder: Path) -> str:
    """How the data differ, if they do. The digest of the values does not see digits beyond a float's."""
    resaved = [(then, now) for then, now in zip(stored.inputs, read, strict=False) if then.sha256 != now.sha256]
    if changed := [now.file for then, now in resaved if then.values_sha256 != now.values_sha256]:
        return f"{listing(changed)} no longer holds the values that were used"
    if isinstance(mismatch.__cause__, PrespecError):
        return str(mismatch)
    if resaved and html_agrees(folder, stored):
        return f"the bytes of {listing([now.file for _, now in resaved])} differ, and {mismatch}"
    return ""


def _as_stored(fresh: Results, stored: Results) -> Any:
    """The fresh results as JSON. A file may have been renamed or saved again, as long as its values are the same."""
    record = json.loads(fresh.to_json())
    for now, then in zip(record["inputs"], stored.inputs, strict=False):
        same_bytes = now["sha256"] == then.sha256 != now["values_sha256"]
        now |= {key: getattr(then, key) for key in (("file",) if same_bytes else _ABOUT_THE_FILE)}
    return record


def _what_was_checked(
    stored: Results, fresh: Results, certificate: Certificate | None, searched: list[str], now: Provenance
) -> list[str]:
    proved = certificate.analyses.values() if certificate else ()
    goals = sum(len(proof.goals) for one in proved for part in one.parts for proof in part.proofs)
    without = (
        f"There is no certificate, so the bounds of {listing(searched)} were proved anew. They agree to {TOLERANCE}."
    )
    exact = "other exact bounds" if searched else "exact bounds"
    resaved = [new.file for old, new in zip(stored.inputs, fresh.inputs, strict=True) if old.sha256 != new.sha256]
    names = [(stored.provenance.spec_file, now.spec_file)]
    for old, new in zip(stored.inputs, fresh.inputs, strict=True):
        names += [(old.file, new.file), (old.reading, new.reading)]
    others = [f'"{then[:200]}" (here "{here}")' for then, here in names if then != here]
    return [
        "The spec has the plan that was run"
        + (", though the file's bytes differ." if stored.provenance.spec_sha256 != now.spec_sha256 else "."),
        "The data have the values that were used"
        + (f", though the bytes of {listing(resaved)} differ." if resaved else "."),
        *([f"{counted(goals, 'proof')} in the certificate hold, in exact arithmetic."] if goals else []),
        *([without] if searched else []),
        f"Every result was computed again: {exact} are equal, and other numbers agree to {TOLERANCE}.",
        *([f"NOT CHECKED: what the report says of the files' names and forms: {'; '.join(others)}."] if others else []),
    ]
