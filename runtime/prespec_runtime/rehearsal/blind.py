"""The cohorts without their outcomes: of the study's own files, only the frozen columns are read."""

from pathlib import Path

from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import Plan, ReadTable
from prespec_runtime.job import Context
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.shelf import early_frames, read_tables, used_tables


def pilot_files(plan: Plan, context: Context) -> dict[str, Path]:
    """The files that stand in for the study's own. Naming the study's own file does not make it a pilot."""
    pilots = {}
    for call in used_tables(plan):
        if path := context.files.get(call.name):
            if not path.is_file():
                message = f"the pilot file for `{call.name}` does not exist"
                raise refusal(Code.FILE, message, "Check the path.", place=str(path))
            if not ((own := context.folder / call.path).exists() and path.samefile(own)):
                pilots[call.name] = path.absolute()
    return pilots


def blind_frames(plan: Plan, folder: Path, pilots: dict[str, Path]) -> dict[str, Frame]:
    first = {cohort.table for cohort in plan.cohorts}
    readable = [
        call if call.name in pilots else _frozen_part(call)
        for call in plan.tables
        if call.name in pilots or call.has_frozen or (call.name in first and call.key)
    ]
    return early_frames(plan, read_tables(replace(plan, calls=(*readable, *plan.cohorts)), folder, pilots, early=True))


def _frozen_part(call: ReadTable) -> ReadTable:
    return replace(call, columns=tuple(spec for spec in call.columns if spec.frozen or spec.name in call.key))
