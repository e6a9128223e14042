"""Results as tables. Each has the same columns and types for every study, even when it has no rows."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import polars as pl
from msgspec.structs import asdict

from prespec_runtime.results.compare import CompareFinding
from prespec_runtime.results.measure import MeasureFinding
from prespec_runtime.results.study import AnyFinding, NotEstimable, Results

_Row = dict[str, Any]
_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(["analysis", "group", "claim", "verdict", "kind", "grade", "reason"], pl.String),
    **dict.fromkeys(["model", "first", "second", "better"], pl.String),
    **dict.fromkeys(["in_best_set", "target_met"], pl.Boolean),
    **dict.fromkeys(["rows", "dropped"], pl.Int64),
}


def claims(results: Results) -> pl.DataFrame:
    rows = [asdict(found) | {"claim": name, "group": found.claim.group} for name, found in results.claims.items()]
    return _table(rows, "claim verdict lower upper breakdown reason")


def models(results: Results) -> pl.DataFrame:
    rows = [
        place | asdict(model) | {"model": name, "in_best_set": name in part.best_set}
        for place, part in _parts(results)
        if isinstance(part, CompareFinding)
        for name, model in part.models.items()
    ]
    return _table(rows, "model loss risk lower upper regret in_best_set grade")


def pairs(results: Results) -> pl.DataFrame:
    rows = [
        place | asdict(part.pairs[first][second]) | {"first": first, "second": second}
        for place, part in _parts(results)
        if isinstance(part, CompareFinding)
        for first, second in combinations(part.models, 2)
    ]
    return _table(rows, "first second estimate lower upper better breakdown grade")


def estimates(results: Results) -> pl.DataFrame:
    rows: list[_Row] = [
        place | asdict(part) | {"kind": part.__struct_config__.tag} | _withheld(part)
        for place, part in _parts(results)
        if not isinstance(part, CompareFinding)
    ]
    rows += [row for row in _gaps(results) if row["kind"] != "compare"]

    order = {name: at for at, name in enumerate(results.analyses)}
    rows.sort(key=lambda row: (order[row["analysis"]], row["group"] is not None))
    return _table(rows, "kind estimate se df lower upper half_width target_met rows dropped grade reason")


def _withheld(part: AnyFinding) -> _Row:
    has_only_bounds = isinstance(part, MeasureFinding) and part.has_only_bounds
    return dict.fromkeys(["estimate", "se", "df"]) if has_only_bounds else {}


def not_estimable(results: Results) -> pl.DataFrame:
    return _table(list(_gaps(results)), "kind rows dropped reason")


def _gaps(results: Results) -> Iterator[_Row]:
    for name, whole in results.analyses.items():
        kind = whole.planned if isinstance(whole, NotEstimable) else whole.__struct_config__.tag
        if isinstance(whole, NotEstimable):
            yield asdict(whole) | {"analysis": name, "group": None, "kind": kind}
        for level, gap in whole.not_estimable.items():
            yield asdict(gap) | {"analysis": name, "group": level, "kind": kind}


def _parts(results: Results) -> Iterator[tuple[_Row, AnyFinding]]:
    for name in results.analyses:
        for level, part in results.findings(name).items():
            yield {"analysis": name, "group": level, "grade": part.grade}, part


def _table(rows: list[_Row], columns: str) -> pl.DataFrame:
    names = ["analysis", "group", *columns.split()]
    return pl.DataFrame(
        pl.Series(name, [row.get(name) for row in rows], _TYPES.get(name, pl.Float64)) for name in names
    )
