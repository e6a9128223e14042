"""The lock's part of `verify`."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from prespec.environment import sensitive_to
from prespec.lock import cautions
from prespec.lock.as_registered import AsRegistered, as_registered
from prespec.lock.chain import Lock, broken
from prespec.lock.earlier_releases import EARLIER_RELEASES
from prespec.lock.inputs import Inputs
from prespec.lock.registry import Registry
from prespec.lock.standing import standing, standing_given
from prespec.version import VERSION
from prespec_compiler.diagnostics import Code, Diagnostic, VerificationError, counted
from prespec_runtime.results.cautions import MEANINGS, Caution, merged
from prespec_runtime.results.study import ClaimResult, Registration, Results


class CheckedStanding(NamedTuple):
    registration: Registration
    """What the results should say."""
    checked: list[str]
    cautions: list[Caution]
    """Those of the results, and any that the history here adds."""


def require_same_lock(registry: Registry, stored: Registration) -> None:
    registry.require_plan()
    if stored.digest != (registry.lock.head.digest if registry.lock else None):
        message = (
            "the output is not of this lock as it now stands"
            if registry.lock
            else "the output names a lock, and there is none"
        )
        raise broken(registry.path, message, "Verify with the lock that was used, or run the study again.")


def checked_standing(registry: Registry, inputs: Inputs, stored: Results) -> CheckedStanding:
    """What the results should say of the lock, and what was checked. Git's history may be at hand on one side only."""
    if (lock := registry.lock) is None:
        found = standing(registry, inputs, stored)
        return CheckedStanding(_as_old_as(stored, found), ["The study is not registered."], found.cautions or [])
    if not registry.is_complete(inputs):
        raise broken(registry.path, "the lock has no record of this run's data", "Run the study again.")

    here = cautions.of_the_history(inputs, registry.path, lock)
    _require_reported(here, stored, registry)
    reported = [caution for caution in stored.registration.cautions or () if MEANINGS[caution.code].from_history]
    verdicts = as_registered(registry, lock, stored)
    found = standing_given(reported, verdicts, registry, inputs, stored)
    every = merged([*(found.cautions or ()), *here.cautions])
    said = [
        f"The lock's {counted(len(lock.entries), 'link')} hold, and the plan and the data are those that it records.",
        f"Compare its first digest with the published one: {lock.entries[0].digest}",
        _of_the_history(here, lock),
        *(f"Caution ({caution.code}): {caution.message}" for caution in every),
    ]

    found = _as_old_as(stored, found, lock)
    written = stored.registration.as_registered
    said += _of_the_recorded(verdicts, lock, registry.path)
    # A run records whatever verdicts it shows, unless the lock is wholly of version 1.
    may_be_unrecorded = verdicts.recorded is None and (written is None or lock.head.version == 1)
    if found.status == "amended" and may_be_unrecorded and (written is None) != (found.as_registered is None):
        said.append(
            f"The report lacks the verdicts as registered. They are: {_listed(found.as_registered)}."
            if written is None
            else "NOT CHECKED: the verdicts as registered, whose data are not at hand."
        )
        found = replace(found, as_registered=written)
    return CheckedStanding(found, said, every)


def _of_the_recorded(verdicts: AsRegistered, lock: Lock, lock_file: Path) -> list[str]:
    """Check the lock's record of the verdicts as registered, if the first data are at hand."""
    if (entry := lock.with_verdicts) is None or verdicts.recorded is None:
        return []
    if verdicts.computed is None:
        return [
            "NOT CHECKED: the verdicts as registered, whose data are not at hand. "
            f"The report has those that the lock recorded, in the entry with the digest {entry.digest}"
        ]
    if not verdicts.disagree:
        return []

    sides = f"({_listed(verdicts.recorded)}) are not those of the first data ({_listed(verdicts.computed)})"
    if entry.prespec != VERSION:
        return [f"The verdicts that the lock records from prespec {entry.prespec} {sides}. The report has the latter."]

    message = f"the verdicts that the lock records {sides}"
    analyses = {
        one.analysis for name, one in verdicts.recorded.items() if one.verdict != verdicts.computed[name].verdict
    }
    if all(sensitive_to(call) for call in lock.plan(0).analyses if call.name in analyses):
        reason = "They rest on a tree learner or a solver, which another version or computer can move."
        remedy = "The folder is not verified. Verify with the libraries of the first run."
        raise VerificationError(
            Diagnostic(Code.OTHER_VERSION, message, reason=reason, remedy=remedy, place=str(lock_file))
        )
    raise broken(lock_file, message)


def _listed(claims: dict[str, ClaimResult] | None) -> str:
    return "; ".join(f"{name} {result.verdict}" for name, result in (claims or {}).items()) or "none"


def _require_reported(here: cautions.HistoryCheck, stored: Results, registry: Registry) -> None:
    """A report may not call a study blind that this history shows is not. Lesser cautions can arise after a run."""
    for caution in here.cautions:
        if stored.registration.blind and MEANINGS[caution.code].ends_blindness:
            message = f"the report calls the study blind, and it is not. {caution.message.removesuffix('.')}"
            raise broken(registry.path, message, "Run the study again in this repository, so that its report says so.")


def _as_old_as(stored: Results, found: Registration, lock: Lock | None = None) -> Registration:
    """Results have no list of cautions if they, and every entry of their lock, are from before there was one."""
    versions = [stored.provenance.prespec, *(entry.prespec for entry in (lock.entries if lock else ()))]
    if stored.registration.cautions is None and set(versions) <= EARLIER_RELEASES:
        return replace(found, cautions=None)
    return found


def _of_the_history(here: cautions.HistoryCheck, lock: Lock) -> str:
    question = "whether the lock was made again, or the outcomes came before it"
    if here.gaps:
        return f"NOT CHECKED: {question}, since {here.gaps[0]}."
    if not here.has_lock:
        return f"NOT CHECKED: {question}, since git has no history of the lock here."
    if any(entry.discarded for entry in lock.entries):
        return "Git's history holds another lock, which an amendment says was discarded."
    if here.cautions:
        return "Git's history was read. What it shows is among the cautions."
    if lock.versions[-1].outcomes_present:
        return "It continues every lock of this study in git's history."
    return "It continues every lock of this study in git's history, where no outcome was found from before the plan."


def require_no_cautions(found: list[Caution], lock_file: Path) -> None:
    """Refuse a verified study that is not registered, is not blind, or has any other caution."""
    if found:
        message = f"the output holds, but the registration has {counted(len(found), 'caution')}"
        reason = " ".join(f"{caution.message.removesuffix('.')} ({caution.code})." for caution in found)
        remedy = "Verify without `--require-blind` to see what was checked, and to accept the study as it is."
        raise VerificationError(Diagnostic(Code.LOCK, message, reason=reason, remedy=remedy, place=str(lock_file)))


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
