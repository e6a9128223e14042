"""What the results say of the lock."""

from prespec.lock import cautions
from prespec.lock.as_registered import as_registered
from prespec.lock.chain import Entry, Lock, Snapshot, altered
from prespec.lock.inputs import Inputs
from prespec.lock.plan_changes import heading, plan_changes
from prespec.lock.registry import Registry
from prespec_compiler.plan import Plan
from prespec_runtime import amendments as said
from prespec_runtime.results.cautions import Caution, is_blind, merged
from prespec_runtime.results.study import Registration, Results, Version
from prespec_runtime.tables.shelf import used_tables


def standing(registry: Registry, inputs: Inputs, results: Results) -> Registration:
    """The registration, with the cautions that git's history adds."""
    if (lock := registry.lock) is None:
        return Registration("unregistered", blind=False, cautions=[Caution.of("not_registered")])
    history = cautions.of_the_history(inputs, registry.path, lock)
    return standing_given(history.cautions, registry, inputs, results)


def standing_given(of_the_history: list[Caution], registry: Registry, inputs: Inputs, results: Results) -> Registration:
    lock, provenance = registry.required(), results.provenance
    of_the_audits = cautions.of_the_audits(inputs, registry.path, lock, results)
    found = merged([*cautions.of_the_lock(lock), *of_the_history, *of_the_audits])

    first, amended = lock.plan(0), len(lock.versions) > 1
    discarded = any(entry.discarded for entry in lock.entries)
    analyses = {heading(call) for call in first.analyses}
    claims = {claim.name: (heading(call), claim.statement.text) for call in first.analyses for claim in call.claims}
    return Registration(
        "amended" if amended else "locked",
        blind=is_blind(found),
        cautions=found,
        digest=lock.head.digest,
        versions=[
            Version(
                e.digest,
                e.clock,
                e.commit,
                e.outcomes_present,
                e.reason,
                (*e.changes, *_unlisted(lock, number)),
                bool(e.signature),
                bool(e.timestamp),
            )
            for number, e in enumerate(lock.versions)
        ],
        exploratory=[call.name for call in registry.plan.analyses if heading(call) not in analyses],
        later_claims=[
            claim.name
            for call in registry.plan.analyses
            for claim in call.claims
            if claims.get(claim.name) != (heading(call), claim.statement.text)
        ],
        as_registered=as_registered(registry, lock, provenance) if amended and not discarded else None,
    )


def _unlisted(lock: Lock, number: int) -> list[str]:
    """What an amendment changed and does not say. Its own list is only its authors' word."""
    if not number:
        return []
    entry = lock.versions[number]
    at = lock.entries.index(entry)
    before, drawn = lock.entries[at - 1], Lock(lock.format, lock.entries[:at]).samples
    old, new = lock.plan(number - 1), lock.plan(number)
    out = [change for change in plan_changes(old, new) if change not in entry.changes]
    for name, then in before.tables.items():
        if name in entry.tables or name in (table.name for table in used_tables(new)):
            columns = _unlisted_columns(name, then, entry, _redeclared(name, old, new))
            out += [f"data {name}: {column} is no longer locked as it was" for column in columns]
    for file, digest in before.matrices.items():
        if entry.matrices.get(file, digest) != digest and said.CORRELATIONS_CHANGED(file=file) not in entry.changes:
            out.append(said.CORRELATIONS_CHANGED(file=file))
    for name, keys in entry.samples.items():
        if drawn.get(name, keys) != keys and not said.AUDIT_CHANGED.is_among(entry.changes, analysis=name):
            out.append(said.AUDIT_CHANGED(analysis=name, how="the sample changed"))
    if entry.discarded and not said.LOCK_DISCARDED.is_among(entry.changes):
        out.append(said.LOCK_DISCARDED(where=""))
    return out


def _unlisted_columns(table: str, then: Snapshot, entry: Entry, redeclared: set[str]) -> list[str]:
    """A new declaration accounts for a column or a group that the lock has let go, and never for other values."""

    def says(*sentences: said.Sentence, **parts: str) -> bool:
        return any(sentence.is_among(entry.changes, table=table, **parts) for sentence in sentences)

    if says(said.TABLE_ABSENT, said.ROWS_CHANGED, said.KEY_CHANGED):
        return []
    now = entry.tables.get(table)
    lost = {
        column for group, columns in then.groups.items() if says(said.GROUP_LOST, group=group) for column in columns
    }
    let_go = (redeclared | lost) - {*now.columns, *now.groups} if now else redeclared | lost
    return [
        name
        for name in altered(then, now)
        if name not in let_go
        and not says(said.COLUMN_ABSENT, said.COLUMN_CHANGED, said.FORECAST_CHANGED, column=name)
        and not says(said.GROUP_GAINED, said.GROUP_LOST, group=name)
    ]


def _redeclared(table: str, old: Plan, new: Plan) -> set[str]:
    before, after = (
        {spec for call in plan.tables if call.name == table for spec in call.columns} for plan in (old, new)
    )
    return {spec.name for spec in before ^ after}
