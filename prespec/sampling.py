"""Draw an audit, record it in the lock, and write the raters' sheet."""

from collections.abc import Sequence
from pathlib import Path

from prespec.files import write_together
from prespec.lock.registry import Registry
from prespec.sheets import as_workbook
from prespec_compiler.diagnostics import Code, listing, refusal
from prespec_compiler.plan import Measure
from prespec_reports.spreadsheet import as_csv
from prespec_runtime.measure.sampling import draw
from prespec_runtime.tables.cohort import early_cohorts


def sample(registry: Registry, place: str, sheet: Path, analysis: str | None, show: Sequence[str]) -> list[str]:
    plan = registry.plan
    names = [call.name for call in plan.analyses if isinstance(call, Measure)]
    chosen = [call for call in plan.analyses if isinstance(call, Measure) and analysis in (None, call.name)]
    if len(chosen) != 1:
        remedy = f"Choose {listing(names, last='or')} with `--analysis`." if names else "Only `measure` has an audit."
        raise refusal(Code.UNKNOWN_NAME, "a sample needs one `measure` analysis", remedy, place=place)
    if sheet.exists() or sheet.suffix not in (".xlsx", ".csv"):
        message = (
            f"`{sheet.name}` already exists, and may hold labels" if sheet.exists() else "a sheet is .xlsx or .csv"
        )
        raise refusal(Code.FILE, message, "Give another name with `--out`.", place=str(sheet))
    registry.require_plan()
    registry.require_data(inputs := registry.so_far())
    cohorts = early_cohorts(plan, inputs.tables, registry.context)
    if (cohort := cohorts.get(chosen[0].cohort)) is None:
        raise refusal(Code.FILE, "the file of documents is absent or empty", "Collect them first.", place=place)
    keys, header, rows = draw(chosen[0], cohort, plan.study.seed, show)
    registry.record_sample(inputs, chosen[0].name, keys)
    write_together(sheet.parent, {sheet.name: (as_csv if sheet.suffix == ".csv" else as_workbook)(header, rows)})
    return keys
