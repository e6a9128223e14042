"""Check a folder of output against the spec and the data.

The study is run again, with the stored proofs in place of a search for new ones. So the problems come from the spec
and the data, and only the checker reads the certificate.
"""

import dataclasses
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from prespec.agreement import TOLERANCE, differences
from prespec.files import without_repeats
from prespec.listing import listed
from prespec.lock.audit import CheckedStanding, checked_standing, require_no_cautions, require_same_lock
from prespec.lock.inputs import Inputs, is_at_hand
from prespec.lock.registry import Registry
from prespec.output import CERTIFICATE, RESULTS
from prespec.output_checks import checked_formats, html_agrees
from prespec_compiler.compiler import compile_spec
from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, VerificationError, counted, listing
from prespec_runtime.checker.bounds import Rejected
from prespec_runtime.checker.certificate import Certificate
from prespec_runtime.context import Context
from prespec_runtime.executor import execute
from prespec_runtime.results.study import InputFile, Provenance, Results
from prespec_runtime.tables.shelf import AnyTable, used_tables

_ABOUT_THE_FILE = ("file", "sha256", "reading")
_REMEDIES = {
    Code.CHANGED_SPEC: "Verify against the spec that was run, or run the study again.",
    Code.CHANGED_DATA: "Verify against the data that were used, or run the study again.",
    Code.OTHER_VERSION: "Verify with that version of prespec, or run the study again.",
    Code.ALTERED_OUTPUT: "Do not rely on this folder. Run the study again.",
}
_CAUSES = {
    Code.CHANGED_SPEC: "the spec has changed",
    Code.CHANGED_DATA: "the data have changed",
    Code.OTHER_VERSION: "the output is from another version",
    Code.ALTERED_OUTPUT: "the output was altered",
}


class _Mismatch(Exception):
    """Something does not agree; `verify` works out why."""


def verify(registry: Registry, now: Provenance, folder: Path, *, require_blind: bool = False) -> list[str]:
    def failure(code: Code, detail: str) -> VerificationError:
        return VerificationError(
            Diagnostic(code, f"{_CAUSES[code]}: {detail}", remedy=_REMEDIES[code], place=str(folder))
        )

    try:
        certificate_bytes, results_bytes = ((folder / name).read_bytes() for name in (CERTIFICATE, RESULTS))
        written = json.loads(results_bytes, object_pairs_hook=without_repeats)
        made_by, written_format = str(written["provenance"]["prespec"]), str(written["format"])
    except OSError as error:
        raise failure(Code.ALTERED_OUTPUT, f"cannot read {Path(error.filename).name}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise failure(Code.ALTERED_OUTPUT, "results.json is not a file of results") from None
    context = dataclasses.replace(registry.context, verifying=True)
    stored: Results | None = None
    tables: dict[str, AnyTable] = {}
    try:
        stored = _decoded(results_bytes, Results, "results.json")
        certificate = _decoded(certificate_bytes, Certificate, "certificate.json")
        if stored.provenance.plan_sha256 != certificate.plan_sha256:
            raise _Mismatch("results.json and certificate.json are of different plans")
        if stored.provenance.plan_sha256 != now.plan_sha256:
            if made_by == now.prespec:
                raise failure(Code.CHANGED_SPEC, "its plan is not the one that was run")
            raise _Mismatch("the plan's digest differs, which a changed spec would also cause")
        _check_listing(stored.provenance.spec_text, now.spec_text or "")
        require_same_lock(registry, stored.registration)
        context.proofs.update(certificate.analyses)
        fresh, of_the_lock = _run_again(registry, context, stored, tables)
        if context.proofs:
            raise _Mismatch(f"certificate.json has proofs for {listing(list(context.proofs))}, which needs none")
        written = _with_defaults(written, json.loads(stored.to_json()))
        if difference := next(differences(written, _as_stored(fresh, stored)), None):
            raise _Mismatch(f"in results.json, {difference}")
    except _Mismatch as mismatch:
        if stored and (changed := _changed_tables(stored, _read(tables, context), mismatch, folder)):
            raise failure(Code.CHANGED_DATA, changed) from None
        if made_by != now.prespec or written_format != "prespec-results/1":
            versions = f"it is {written_format} from prespec {made_by}, and this is prespec {now.prespec}"
            raise failure(Code.OTHER_VERSION, f"{versions}; {mismatch}") from None
        raise failure(Code.ALTERED_OUTPUT, str(mismatch)) from None
    checked = _what_was_checked(stored, fresh, certificate, now) + checked_formats(folder, stored) + of_the_lock.checked
    if require_blind:
        require_no_cautions(of_the_lock.cautions, registry.path)
    return checked


def _decoded(data: bytes, kind: Any, name: str) -> Any:
    try:
        return msgspec.json.decode(data, type=kind, strict=kind is Certificate)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise _Mismatch(f"{name} is not in its format ({error})") from None


def _check_listing(stored: str | None, now: str) -> None:
    """The report lists this text. A comment in it would be shown, and yet be no part of the plan."""
    if stored is None or stored == now:
        return
    if (plan := compile_spec(stored).plan) is None or plan != compile_spec(now).plan:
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
        return [*(table.describe() for table in tables.values()), *context.inputs]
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


def _what_was_checked(stored: Results, fresh: Results, certificate: Certificate, now: Provenance) -> list[str]:
    goals = sum(
        len(proof.goals) for one in certificate.analyses.values() for part in one.parts for proof in part.proofs
    )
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
        f"Every result was computed again: exact bounds are equal, and other numbers agree to {TOLERANCE}.",
        *([f"NOT CHECKED: what the report says of the files' names and forms: {'; '.join(others)}."] if others else []),
    ]
