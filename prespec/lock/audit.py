"""The lock's part of `verify`."""

from pathlib import Path

from msgspec.structs import replace

from prespec.lock import history
from prespec.lock.chain import Lock, broken
from prespec.lock.inputs import Inputs
from prespec.lock.registry import Registry
from prespec.lock.standing import standing
from prespec_compiler.diagnostics import Code, Diagnostic, VerificationError, counted
from prespec_runtime.results.study import Registration, Results


def require_same_lock(registry: Registry, stored: Registration) -> None:
    registry.require_plan()
    if stored.digest != (registry.lock.head.digest if registry.lock else None):
        message = (
            "the output is not of this lock as it now stands"
            if registry.lock
            else "the output names a lock, and there is none"
        )
        raise broken(registry.path, message, "Verify with the lock that was used, or run the study again.")


def checked_standing(registry: Registry, inputs: Inputs, stored: Results) -> tuple[Registration, list[str]]:
    """What the results should say of the lock, and what was checked. Git's history may be at hand on one side only."""
    found, lock = standing(registry, stored.provenance), registry.lock
    if lock is None:
        return found, ["The study is not registered."]
    if not registry.is_complete(inputs):
        raise broken(registry.path, "the lock has no record of this run's data", "Run the study again.")
    said = [
        f"The lock's {counted(len(lock.entries), 'link')} hold, and the plan and the data are those that it records.",
        f"Compare its first digest with the published one: {lock.entries[0].digest}",
        _of_the_history(registry.path, lock),
    ]
    written = stored.registration.as_registered
    if found.status == "amended" and (written is None) != (found.as_registered is None):
        verdicts = "; ".join(f"{name} {result.verdict}" for name, result in (found.as_registered or {}).items())
        said.append(
            f"The report lacks the verdicts as registered. They are: {verdicts or 'none'}."
            if written is None
            else "NOT CHECKED: the verdicts as registered, whose data are not at hand."
        )
        found = replace(found, as_registered=written)
    return found, said


def _of_the_history(path: Path, lock: Lock) -> str:
    if not next(history.versions(path), None):
        return "Git has no history of the lock here, so a lock that was made again would not show."
    if history.is_shallow(path.parent):
        return "NOT CHECKED: whether the lock was made again, since this clone is shallow. Run `git fetch --unshallow`."
    if any(entry.discarded for entry in lock.entries):
        return "Git's history holds another lock, which an amendment says was discarded."
    return "It continues every lock in git's history."


def checked_evidence(registry: Registry, signers: Path | None, roots: Path | None) -> list[str]:
    """An auditor who supplies signers or roots expects that evidence on the registration and on every amendment."""
    out = []
    for number, entry in enumerate(registry.required().versions if registry.lock or signers or roots else ()):
        name = f"amendment {number}" if number else "the registration"
        for trusted, piece, kind, option in (
            (signers, entry.signature, "signature", "--signers"),
            (roots, entry.timestamp, "timestamp", "--roots"),
        ):
            if trusted and not piece:
                remedy = f"Ask the authors why, or verify without `{option}`."
                raise VerificationError(
                    Diagnostic(Code.EVIDENCE, f"{name} has no {kind}", remedy=remedy, place=str(registry.path))
                )
            out += [f"NOT CHECKED: the {kind} of {name}. Give `{option}`."] if piece and not trusted else []
        if signers and entry.signature:
            from prespec.lock.signatures import signers_of

            out.append(f"{name.capitalize()} was signed by {signers_of(entry.digest, entry.signature, signers)}.")
        if roots and entry.timestamp:
            from prespec.lock.timestamps import stamped_at

            out.append(f"{name.capitalize()} existed at {stamped_at(entry.digest, entry.timestamp, roots)}.")
    return out
