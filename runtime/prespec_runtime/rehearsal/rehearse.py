"""Rehearse each analysis of a plan."""

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, refusal
from prespec_compiler.plan import Plan
from prespec_runtime.context import Context
from prespec_runtime.planning import blind_frames, pilot_files
from prespec_runtime.rehearsal.recipe import Recipe, digests
from prespec_runtime.rehearsal.record import Rehearsal
from prespec_runtime.rehearsal.sharing import run_all
from prespec_runtime.rehearsal.summary import summarise
from prespec_runtime.threads import one_thread

MAX_RUNS = 1_000_000


def rehearse(plan: Plan, context: Context, runs: int) -> Rehearsal:
    """An analysis that cannot be rehearsed is skipped, with the reason. If none can, that is an error."""
    if not 1 <= runs <= MAX_RUNS:
        raise refusal(Code.LIMIT, f"a rehearsal cannot have {runs:,} runs", f"Ask for 1 to {MAX_RUNS:,}.")
    pilots = pilot_files(plan, context)
    frames = blind_frames(plan, context.folder, pilots)
    seen, analyses = digests(frames), {}
    skipped: dict[str, tuple[Diagnostic, ...]] = {}
    for call in plan.analyses:
        recipe = Recipe(plan, call, context.folder.resolve(), pilots, seen)
        try:
            with one_thread():
                trial = recipe.trial(frames)
        except PrespecError as error:
            skipped[call.name] = error.diagnostics
            continue
        with context.progress(call.name, runs) as advance:
            done = run_all(recipe, trial, runs, advance, context.workers)
        if all(run.refusal for run in done):
            skipped[call.name] = done[0].refusal
        else:
            analyses[call.name] = summarise(trial, done)
    if skipped and not analyses:
        raise PrespecError(*(found for faults in skipped.values() for found in faults))
    names = {table: path.name for table, path in pilots.items()}
    return Rehearsal("prespec-rehearsal/1", plan.study, True, runs, names, analyses, skipped)
