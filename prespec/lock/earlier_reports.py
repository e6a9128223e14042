"""Find reports on a study's outcomes, in its folder and in earlier commits."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prespec.lock.chain import Trace, read_if_sound
from prespec.lock.earlier_locks import is_pilot
from prespec.lock.git import Repository
from prespec.lock.inputs import Inputs
from prespec.lock.outcomes import answer_tables, filled_answers, outcome_places
from prespec.output import RESULTS
from prespec_compiler.compiler import compile_spec

_DEPTHS = RESULTS, f"*/{RESULTS}", f"*/*/{RESULTS}"


class Report(NamedTuple):
    spec_file: str
    spec_text: str
    lock: str
    """The last digest of the lock that it ran under."""
    tables: set[str]
    """The digests of its tables' values."""


def in_the_folder(inputs: Inputs, lock_file: Path, pilots: set[str]) -> Iterator[Trace]:
    """`pilots` are the digests of locks on other units, as far as git knows them."""
    folder = lock_file.parent.resolve()
    beside = filter(None, map(read_if_sound, folder.glob("*.lock")))
    pilots = pilots | {entry.digest for lock in beside if is_pilot(lock, inputs) for entry in lock.entries}
    studies = {spec.parent for pattern in ("*/*.prespec", "*/*/*.prespec") for spec in folder.glob(pattern)}

    for path in sorted(path for pattern in _DEPTHS for path in folder.glob(pattern)):
        with suppress(OSError):
            report = _parsed(path.read_bytes()) if _belongs_to(path, folder, studies) else None
            if report and report.lock not in pilots and _is_of_the_plan(report, inputs, lock_file):
                yield Trace("earlier_report", _name(path, folder))


def in_history(
    repository: Repository, commits: set[str], inputs: Inputs, lock_file: Path, pilots: set[str]
) -> Iterator[Trace]:
    """Those in the study's folder as above, and those anywhere that used this run's very outcomes."""
    folder = lock_file.parent
    studies = {path.parent for path in repository.versions if path.suffix == ".prespec"} - {folder}
    paths = [path for path in repository.versions if path.name == RESULTS]
    versions = {
        (one.path, one.blob): one for path in paths for one in repository.versions[path] if one.commit in commits
    }

    for version, content in repository.contents(list(versions.values())):
        if (report := _parsed(content)) is None or report.lock in pilots:
            continue
        if _belongs_to(version.path, folder, studies) and _is_of_the_plan(report, inputs, lock_file):
            yield Trace("earlier_report", _name(version.path, folder))
        elif _used_the_outcomes(report, inputs):
            yield Trace("earlier_report", _name(version.path, repository.root))


def _parsed(results: bytes) -> Report | None:
    try:
        record = json.loads(results)
        provenance, tables = record["provenance"], {str(table["values_sha256"]) for table in record["inputs"]}
        lock = str(record["registration"].get("digest"))
        return Report(str(provenance["spec_file"]), str(provenance.get("spec_text")), lock, tables)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _belongs_to(results: Path, folder: Path, studies: set[Path]) -> bool:
    """Whether the results lie in the folder, and not in that of a study below it."""
    return results.is_relative_to(folder) and not any(
        study.is_relative_to(folder) for study in studies.intersection(results.parents)
    )


def _is_of_the_plan(report: Report, inputs: Inputs, lock_file: Path) -> bool:
    """Whether a report in the study's folder is of this spec, or of another plan for one of its outcomes."""
    if Path(report.spec_file).stem == lock_file.stem:
        return True
    theirs, folder = compile_spec(report.spec_text).plan, lock_file.parent
    return theirs is not None and bool(outcome_places(theirs, folder) & outcome_places(inputs.plan, folder))


def _used_the_outcomes(report: Report, inputs: Inputs) -> bool:
    tables = ((inputs.tables.get(call.name), answers) for call, answers in answer_tables(inputs.plan).items())
    return any(
        table.describe().values_sha256 in report.tables
        for table, answers in tables
        if table and filled_answers(table, answers)
    )


def _name(results: Path, folder: Path) -> str:
    """The report's folder, unless that is the one from which it is named."""
    return (results if results.parent == folder else results.parent).relative_to(folder).as_posix()
