"""Hold a study to its lock, and add to the lock."""

import datetime
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from prespec.lock import chain, history
from prespec.lock.chain import Entry, Lock, broken
from prespec.lock.plan_changes import plan_changes
from prespec.version import VERSION
from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, VerificationError, refusal
from prespec_compiler.meaning import in_the_words_of, same_meaning
from prespec_compiler.plan import Plan
from prespec_runtime.amendments import Change
from prespec_runtime.context import Context
from prespec_runtime.results.study import Results, to_json

if TYPE_CHECKING:
    from prespec.lock.inputs import Inputs

_MOST_CHANGES = 20


class Evidence(NamedTuple):
    key: Path | None = None
    authority: str | None = None


def discards(others: Mapping[str, str]) -> list[Change]:
    return [Change("lock_discarded", at[:12]) for at in others.values()]


@dataclass
class Registry:
    """One study's lock, which is None while the study is not registered."""

    plan: Plan
    path: Path
    context: Context
    lock: Lock | None

    @staticmethod
    def of(plan: Plan, spec: Path, context: Context) -> "Registry":
        """A spec that only rewords the locked plan runs that plan's calls, so that no rewording can move a result.

        The statements that a report shows are still the spec's, since nothing checks the words in a lock.
        """
        lock = chain.read(path := chain.lock_path(spec))
        if lock and same_meaning(lock.plan(), plan):
            plan = in_the_words_of(lock.plan(), plan)
        return Registry(plan, path, context, lock)

    @property
    def plan_as_locked(self) -> Plan:
        """The lock's own copy of the plan, unless the spec has another meaning."""
        return self.lock.plan() if self.lock and same_meaning(self.lock.plan(), self.plan) else self.plan

    def so_far(self) -> "Inputs":
        """The data as far as they exist. Their authors may not have seen the outcomes, so no error shows one."""
        from prespec.lock.inputs import Inputs
        from prespec_runtime.concealment import concealing

        return concealing(self.plan.columns, lambda: Inputs.read(self.plan, self.context, early=True))

    def require_plan(self) -> None:
        """The lock is the one in git's history, and has this plan."""
        for at in history.other_locks(self.path, self.lock).values():
            restore = f"Restore it with `git checkout {at[:12]} -- {self.path.name}`"
            if self.lock is None:
                raise broken(self.path, f"the lock was deleted: commit {at[:12]} has one", f"{restore}.")
            message = (
                f"the lock was cut short, rewritten or made again: it does not continue the one in commit {at[:12]}"
            )
            raise broken(self.path, message, f"{restore}, or own up to it with `prespec amend --reason`.")
        if self.lock:
            self._refuse(plan_changes(self.lock.plan(), self.plan))

    def require_data(self, inputs: "Inputs") -> None:
        if self.lock:
            self._refuse(self.data_changes(inputs) or inputs.never_locked(self.lock.versions[-1]))

    @contextmanager
    def holding(self, inputs: "Inputs") -> Iterator[None]:
        """`require_data` around a run. A table in pieces is checked last, with the digests from the run's own first pass."""
        if not inputs.in_pieces:
            self.require_data(inputs)
            yield
            return
        try:
            yield
        except PrespecError as error:
            if error.diagnostics[0].code != Code.FILE:
                self.require_data(inputs)
            raise
        self.require_data(inputs)

    def data_changes(self, inputs: "Inputs") -> list[Change]:
        lock = self.required()
        return inputs.changes(lock) + inputs.audit_changes(lock.samples)

    def required(self) -> Lock:
        if self.lock is None:
            raise broken(self.path, "the study has no lock", "Register it with `prespec lock`.")
        return self.lock

    def register(self, evidence: Evidence) -> tuple[Path, list[str]]:
        """Gives the path of the registration document, and a line for each thing that will not be estimable."""
        from prespec.lock.document import registration_document

        if self.lock:
            raise broken(self.path, "the study is already locked", "Record a change with `prespec amend --reason`.")
        self.require_plan()
        inputs = self.so_far()
        not_estimable = self._check_design(inputs)

        plan, tables = msgspec.to_builtins(self.plan), inputs.snapshots(frozen_only=True)
        entry = self._entry(inputs, evidence, kind="lock", plan=plan, tables=tables)
        document = self.path.with_name(f"{self.path.stem}-registration-{entry.digest[:8]}.txt")
        self.lock = chain.append(
            self.path, None, entry, {document.name: registration_document(self.plan, entry).encode()}
        )
        return document, not_estimable

    def amend(self, reason: str, evidence: Evidence) -> list[str]:
        """Gives a line for each thing that will not be estimable under the amended plan."""
        if self.lock is None:
            self.require_plan()
        lock, inputs = self.required(), self.so_far()
        if not reason.strip() or not reason.replace("\n", " ").replace("\t", " ").isprintable():
            raise refusal(
                Code.VALUE, "an amendment needs a reason, in plain text", "Say why the study changed.", place="--reason"
            )
        others = history.other_locks(self.path, lock)
        changes = discards(others)
        changes += plan_changes(lock.plan(), self.plan) + inputs.changes(lock)
        has_run = any(entry.kind == "run" for entry in lock.entries)
        drawn = lock.samples
        audits = {name: keys for name, keys in inputs.audits(drawn).items() if keys != drawn[name]}
        if changes and not has_run:  # The raters may still be at work, and this amendment is about something else.
            audits = {name: keys for name, keys in audits.items() if not set(keys) < set(drawn[name])}
        if not (changes := changes + inputs.audit_changes({name: drawn[name] for name in audits})):
            raise refusal(Code.VALUE, "nothing differs from the lock", "Make the change first.", place=str(self.path))
        not_estimable = self._check_design(inputs)

        entry = self._entry(
            inputs,
            evidence,
            kind="amend",
            reason=reason.strip(),
            changes=tuple(changes),
            discarded=tuple(others),
            plan=msgspec.to_builtins(self.plan_as_locked),
            tables=inputs.snapshots(frozen_only=not has_run, blanks=lock.head.tables),
            samples=audits,
        )
        self.lock = chain.append(self.path, lock, entry)
        return not_estimable

    def _check_design(self, inputs: "Inputs") -> list[str]:
        from prespec_runtime.concealment import concealing
        from prespec_runtime.design_check import check_design

        return concealing(self.plan.columns, lambda: check_design(self.plan, inputs.tables, self.context))

    def record_sample(self, inputs: "Inputs", analysis: str, keys: list[str]) -> None:
        if self.lock is None or self.lock.samples.get(analysis) == sorted(keys):
            return
        if analysis in chain.drawn_since_amended(self.lock.entries):
            message = f"the lock already has another sample for `{analysis}`, drawn from other rows or probabilities"
            raise broken(self.path, message, "Restore the data, or change the seed and amend.")
        entry = self._entry(
            inputs, Evidence(), kind="sample", tables=self.lock.head.tables, samples={analysis: sorted(keys)}
        )
        self.lock = chain.append(self.path, self.lock, entry)

    def is_complete(self, inputs: "Inputs") -> bool:
        """Whether the lock has every column that a run reads."""
        held = self.required().head.tables
        return all(
            name in held
            and table.specs.keys() <= held[name].columns.keys()
            and table.groups.keys() <= held[name].groups.keys()
            for name, table in inputs.tables.items()
        )

    def record_run(self, inputs: "Inputs", results: Results) -> None:
        """Add the columns that the lock lacks and, once they can be had, the verdicts as registered."""
        from prespec.lock.as_registered import computed_verdicts

        if (lock := self.lock) is None:
            return
        is_complete = self.is_complete(inputs)
        if is_complete and lock.head.version == 1:  # Its report names the lock's last digest, which must stay the last.
            return

        claims = None
        if lock.with_verdicts is None:
            claims = results.claims if len(lock.versions) == 1 else computed_verdicts(self, lock, results.provenance)
        if claims is not None or not is_complete or not any(entry.kind == "run" for entry in lock.entries):
            verdicts = None if claims is None else {name: json.loads(to_json(claim)) for name, claim in claims.items()}
            tables = inputs.extended(lock.head.tables)
            entry = self._entry(inputs, Evidence(), kind="run", tables=tables, verdicts=verdicts)
            self.lock = chain.append(self.path, lock, entry)

    def _entry(self, inputs: "Inputs", evidence: Evidence, **fields: Any) -> Entry:
        from prespec.lock import cautions

        present, traces = self._outcomes_present(inputs), []
        if "plan" in fields and not present:
            traces = cautions.traces_now(inputs, self.path, self.lock)
        elif self.lock and fields["kind"] == "run":
            traces = cautions.traces_at_first_run(inputs, self.lock)

        entry = Entry(
            version=2,
            digest="",
            previous=self.lock.head.digest if self.lock else None,
            clock=datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            prespec=VERSION,
            commit=history.commit(self.path.parent),
            outcomes_present=present or any(map(cautions.shows_outcomes, traces)),
            traces=tuple(traces),
            matrices=self.lock.head.matrices if self.lock and "plan" not in fields else dict(inputs.matrices),
            **fields,
        )
        entry = replace(entry, digest=entry.computed_digest())
        if evidence.key:
            from prespec.lock.signatures import sign

            entry = replace(entry, signature=sign(entry.digest, evidence.key))
        if evidence.authority:
            from prespec.lock.timestamps import stamp

            entry = replace(entry, timestamp=stamp(entry.digest, evidence.authority))
        return entry

    def _outcomes_present(self, inputs: "Inputs") -> bool:
        """Once present they stay so. Naming another file, or another outcome, does not hide the earlier ones."""
        from prespec.lock.outcomes import outcomes_left_behind, outcomes_present

        if (self.lock and self.lock.head.outcomes_present) or outcomes_present(self.plan, inputs.tables):
            return True
        earlier = [self.lock.plan(number) for number in range(len(self.lock.versions))] if self.lock else []
        given, in_use = self.context.files, [self.context.source(call) for call in self.plan.tables]
        return any(
            outcomes_left_behind(plan, self.context.with_files(files), in_use)
            for plan in [self.plan, *(plan for plan in earlier if plan != self.plan)]
            for files in ([given, {}] if given else [{}])
            if (plan, files) != (self.plan, given)
        )

    def _refuse(self, changes: Sequence[Change | str]) -> None:
        if changes:
            more = len(changes) - _MOST_CHANGES
            listed = "; ".join(map(str, changes[:_MOST_CHANGES])) + (f"; and {more:,} more" if more > 0 else "")
            remedy = "Undo the change, or record it with `prespec amend --reason`."
            message = f"the study differs from its lock: {listed}"
            raise VerificationError(Diagnostic(Code.CHANGED_SINCE_LOCK, message, remedy=remedy, place=str(self.path)))
