"""How two plans differ."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction

from msgspec.structs import replace

from prespec_compiler.meaning import same_meaning
from prespec_compiler.plan import Analysis, BuildCohort, Call, ColumnSpec, Compare, Declared, Plan, ReadTable, Study
from prespec_compiler.terms import Column, show_name, show_text
from prespec_runtime.amendments import Change


def plan_changes(old: Plan, new: Plan) -> list[Change]:
    """Empty only if the plans mean the same."""
    return [] if same_meaning(old, new) else every_difference(old, new)


def every_difference(old: Plan, new: Plan) -> list[Change]:
    """With the rewordings. Empty only if the plans are equal."""
    out = list(_differences(_settings(old.study), _settings(new.study)))
    out += _statement_changes(old.study.statements, new.study.statements, reasons_only=True)
    before, after = ({heading(call): call for call in plan.calls} for plan in (old, new))
    out += [Change("plan", before=name) for name in before if name not in after]
    out += [Change("plan", after=name) for name in after if name not in before]
    for name in (name for name in after if name in before and before[name] != after[name]):
        found = list(_differences(parts(before[name]), parts(after[name])))
        found += _statement_changes(
            statements(before[name]), statements(after[name]), reasons_only=isinstance(after[name], ReadTable)
        )
        out += [replace(change, place=name) for change in found or [Change("plan", name="what it is built on")]]
    return out or [Change("plan", name="the order of the notes or the authors")] * (old != new)


def heading(call: Call) -> str:
    kind = {"read_table": "data", "build_cohort": "cohort"}.get(tag := str(call.__struct_config__.tag), tag)
    return f"{kind} {call.name}"


def statements(call: Call) -> tuple[Declared, ...]:
    return (*call.statements, *(claim.statement for claim in (call.claims if isinstance(call, Analysis) else ())))


def confidence(study: Study) -> str:
    level = 100 * Fraction(study.confidence)
    return f"{Decimal(level.numerator) / level.denominator:f}%" + " jointly" * study.jointly


def parts(call: Call) -> dict[str, str]:
    """What a block says outside its statements."""
    if isinstance(call, BuildCohort):
        return {"from": " join ".join([call.table, *call.joins])}
    if isinstance(call, Analysis):
        # A list of columns is not among a comparison's statements, since it means the same however it is split.
        models = call.forecasts if isinstance(call, Compare) else ()
        columns = [show_name(model.name) for model in models if model.value == Column(model.name)]
        return {"on": call.cohort, "forecast": ", ".join(columns)}
    assert isinstance(call, ReadTable)
    return {
        "from": show_text(call.path),
        "key": ", ".join(call.key),
        "spread": f"{call.spread.value} by {call.spread.by}" if call.spread else "",
        "decimal": show_text(call.decimal) if call.decimal else "",
        "encoding": show_text(call.encoding),
        "sheet": show_text(call.sheet) if call.sheet else "",
        "dates": show_text(call.dates) if call.dates else "",
        "blank": ", ".join(map(show_text, call.conventions.blanks)),
        "skip": str(call.conventions.skip or ""),
        "ends": "at gap" if call.conventions.ends_at_gap else "",
        "keep": "all rows" if call.conventions.keep_all_rows else "",
        **{f"column {column.name}:": _declaration(column) for column in call.columns},
    }


def _declaration(column: ColumnSpec) -> str:
    out = "frozen " * column.frozen + column.type
    out += f" in [{', '.join(column.range)}]" if column.range else ""
    out += f" in {{{', '.join(map(show_text, column.levels))}}}" if column.levels else ""
    return out + (f" matching {show_text(column.pattern)}" if column.pattern is not None else "")


def _settings(study: Study) -> dict[str, str]:
    out = {
        "title": show_text(study.title),
        "authors": ", ".join(map(show_text, study.authors)),
        "question": "" if study.question is None else show_text(study.question),
        "confidence": confidence(study),
        "seed": str(study.seed),
        **{f"label {show_name(name)}": show_text(text) for name, text in study.labels},
    }
    for title, text in study.notes:
        key = f"note {show_text(title)}"
        out[key] = f"{out.get(key, '')} {show_text(text)}".strip()
    return out


def _differences(old: dict[str, str], new: dict[str, str]) -> Iterator[Change]:
    for name in old | new:
        if (before := old.get(name, "")) != (after := new.get(name, "")):
            yield Change("plan", name=name, before=before, after=after)


def _statement_changes(old: tuple[Declared, ...], new: tuple[Declared, ...], *, reasons_only: bool) -> Iterator[Change]:
    before, after = ({one.text: one for one in side} for side in (old, new))
    for text in before | after:
        was, now = (side[text].because if text in side else None for side in (before, after))
        if was != now and (reasons_only or (text in before and text in after)):
            earlier, later = (show_text(reason) if reason else "none" for reason in (was, now))
            yield Change("plan", name=f"the reason for `{text}`", before=earlier, after=later)
    if reasons_only:
        return
    added = [one for text, one in after.items() if text not in before]
    for gone in (one for text, one in before.items() if text not in after):
        if successor := next((one for one in added if one.text.split()[0] == gone.text.split()[0]), None):
            added.remove(successor)
            reason = (
                f", because {show_text(successor.because)}" if successor.because not in (None, gone.because) else ""
            )
            yield Change("plan", before=f"`{gone.text}`", after=f"`{successor.text}`{reason}")
        else:
            yield Change("plan", before=f"`{gone.text}`")
    yield from (Change("plan", after=f"`{one.text}`") for one in added)
