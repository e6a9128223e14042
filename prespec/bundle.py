"""One archive for an auditor."""

import io
import shlex
import textwrap
import zipfile
from pathlib import Path, PurePosixPath

from prespec.agreement import TOLERANCE
from prespec.files import write_together
from prespec.lock.chain import lock_path
from prespec.output import CERTIFICATE, RESULTS, own_files
from prespec_compiler.diagnostics import Code, listing, refusal
from prespec_compiler.plan import Plan
from prespec_runtime.context import Context
from prespec_runtime.results.compare import CompareFinding
from prespec_runtime.results.effect import EffectFinding
from prespec_runtime.results.measure import MeasureFinding
from prespec_runtime.results.study import NotEstimable, Results
from prespec_runtime.tables.partitions import is_partitioned
from prespec_runtime.tables.shelf import used_tables
from prespec_runtime.tables.typed import Held

_CERTIFICATE = f"report/{CERTIFICATE}"


def write_bundle(
    plan: Plan, spec: Path, content: bytes, output: Path, archive: Path, data: Context | None, *, with_certificate: bool
) -> list[str]:
    """Gives the names in the archive. Without `data`, they stay out, and so does the certificate unless asked for."""
    if archive.exists():
        raise refusal(
            Code.FILE, f"`{archive.name}` already exists", "Give another name with `--out`.", place=str(archive)
        )
    members = {path.name: path for path in (spec, lock_path(spec)) if path is spec or path.exists()}
    members |= {f"report/{name}": output / name for name in own_files(output)}
    has_certificate = (output / CERTIFICATE).is_file()
    if with_certificate and not has_certificate:
        raise refusal(Code.FILE, f"the folder has no {CERTIFICATE}", "Run the study again.", place=str(output))
    if not has_certificate or (data is None and not with_certificate):
        del members[_CERTIFICATE]

    command = ["prespec", "verify", f"./{spec.name}", "report"]
    if data is not None:
        for file in plan.matrices:
            if not _is_inside(file):
                message = f"`{file}` is outside the spec's folder, where an archive cannot put it"
                raise refusal(Code.FILE, message, "Bundle without the data, and send them apart.", place=str(spec))
            members[str(PurePosixPath(file))] = spec.parent / file
        for number, call in enumerate(used_tables(plan), 1):
            path, name = data.source(call), str(PurePosixPath(call.path))
            if isinstance(path, Held):
                message = f"the data for `{call.name}` are a frame, and an archive holds files"
                raise refusal(Code.FILE, message, "Save the frame, and give its path in `data`.", place=str(spec))
            if is_partitioned(path):
                message = f"the data for `{call.name}` are a folder or a pattern, which an archive does not take"
                raise refusal(Code.FILE, message, "Bundle without the data, and send them apart.", place=str(spec))
            if not _is_inside(call.path) or members.get(name, path) != path or name == "VERIFY.txt":
                name = f"data-{number}/{path.name}"
                command += ["--data", f"{call.name}={name}"]
            members[name] = path

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as out:
        out.writestr("VERIFY.txt", _instructions(list(members), output, command, with_data=data is not None))
        for name, path in members.items():
            if path is spec:
                out.writestr(name, content)
            else:
                out.write(path, name)
    write_together(archive.parent, {archive.name: buffer.getvalue()})
    return list(members)


def _instructions(names: list[str], output: Path, command: list[str], *, with_data: bool) -> str:
    """The text of VERIFY.txt, whose last line is the command."""
    made = Results.from_json((output / RESULTS).read_bytes()).provenance
    versions = ", ".join(f"{name} {version}" for name, version in made.environment.items())
    needs = "" if with_data else "get the study's data files from its authors, "
    paragraphs = [
        *notes_on(names, output, with_data=with_data),
        *([f"The study was run with {versions}."] if versions else []),
        f"Unpack this archive, {needs}and run with prespec {made.prespec}:",
    ]
    wrapped = (textwrap.fill(paragraph, 100, break_on_hyphens=False) for paragraph in paragraphs)
    return "\n\n".join([*wrapped, shlex.join(command)]) + "\n"


def notes_on(names: list[str], output: Path, *, with_data: bool) -> list[str]:
    """What an auditor cannot check with an archive of these names, and what it shows of single units all the same."""
    results = Results.from_json((output / RESULTS).read_bytes())
    findings = [finding for name in results.analyses for finding in results.findings(name).values()]
    is_restricted = any(isinstance(finding, CompareFinding) and finding.restrictions for finding in findings)

    notes = []
    if not with_data:
        notes.append("The archive has no data. Until an auditor has them, no number or verdict in it can be checked.")
    if is_restricted and _CERTIFICATE not in names:
        notes.append(
            "It leaves out the certificate, which has values for single units. An auditor with the data can then confirm "
            f"the bounds under `restrict` only by solving again, to {TOLERANCE} and not exactly. If that search ends "
            "elsewhere, the auditor needs the certificate, which `bundle --with-certificate` includes."
        )
    elif is_restricted:
        notes.append("Its certificate has values for single units, and is as confidential as the data.")
    if not with_data:
        shown = _of_single_units(results)
        notes.append(f"It is not anonymous. It has {listing(shown, '', most=len(shown))}.")
    return notes


def _of_single_units(results: Results) -> list[str]:
    """What the results and the lock hold that is about single rows, or can be when there are few."""
    scopes = [scope for whole in results.analyses.values() for scope in (whole, *whole.groups.values())]
    effects = [scope for scope in scopes if isinstance(scope, EffectFinding)]
    measures = [scope for scope in scopes if isinstance(scope, MeasureFinding)]
    is_locked = results.registration.status != "unregistered"

    holds = {
        "the spec with its comments": True,
        "digests of the data (against which guesses at them can be tried)": True,
        "the lock's checksums (which can confirm a guessed key, or give a few unknown cells of a column)": is_locked,
        "the keys of rows that an amendment changed": results.registration.status == "amended",
        "the keys of any audit that the lock drew": is_locked and bool(measures),
        "the keys of dropped rows": any(scope.dropped for scope in scopes),
        "the keys of unmatched rows": any(cohort.unmatched for cohort in results.cohorts.values()),
        "each subgroup's name and results (however few its rows)": any(scope.by for scope in scopes),
        "the names of the most influential blocks with their influence": bool(effects),
        "mean residuals in bins (of which one may be a single row)": bool(effects),
        "counts of audited rows by their labels": any(one.agreement and one.agreement.counts for one in measures),
        "the place at which the monitor's alarm rang": any(one.monitor and one.monitor.alarm for one in measures),
        "warnings or reasons (which may name rows or levels)": any(
            scope.warnings or scope.not_estimable or isinstance(scope, NotEstimable) for scope in scopes
        ),
    }
    return [what for what, is_held in holds.items() if is_held]


def _is_inside(file: str) -> bool:
    return not (file.startswith("/") or ".." in PurePosixPath(file).parts or "\\" in file or ":" in file)
