"""What the results say of the lock."""

from prespec.lock import cautions
from prespec.lock.as_registered import AsRegistered, as_registered
from prespec.lock.inputs import Inputs
from prespec.lock.plan_changes import heading
from prespec.lock.registry import Registry
from prespec.lock.unlisted import all_changes
from prespec_compiler.plan import Analysis, Claim
from prespec_runtime.results.cautions import Caution, is_blind, merged
from prespec_runtime.results.study import Registration, Results, Version


def standing(registry: Registry, inputs: Inputs, results: Results) -> Registration:
    """The registration, with the cautions that git's history adds."""
    if (lock := registry.lock) is None:
        return Registration("unregistered", blind=False, cautions=[Caution.of("not_registered")])
    history = cautions.of_the_history(inputs, registry.path, lock)
    return standing_given(history.cautions, as_registered(registry, lock, results), registry, inputs, results)


def standing_given(
    of_the_history: list[Caution], verdicts: AsRegistered, registry: Registry, inputs: Inputs, results: Results
) -> Registration:
    lock = registry.required()
    of_the_audits = cautions.of_the_audits(inputs, registry.path, lock, results)
    found = merged([*cautions.of_the_lock(lock), *of_the_history, *of_the_audits])

    first, amended = lock.plan(0), len(lock.versions) > 1
    analyses = {heading(call) for call in first.analyses}
    claims = {claim.name: _meaning(call, claim) for call in first.analyses for claim in call.claims}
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
                all_changes(lock, number, inputs),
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
            if claims.get(claim.name) != _meaning(call, claim)
        ],
        as_registered=verdicts.shown if amended else None,
    )


def _meaning(call: Analysis, claim: Claim) -> tuple[object, ...]:
    return heading(call), claim.relation, claim.subjects, claim.numbers, claim.group
