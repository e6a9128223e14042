"""Read a correlation matrix, whose header and first column hold the units' keys."""

from pathlib import Path

import numpy as np

from prespec_compiler.diagnostics import Code, PrespecError, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.arrays import Floats
from prespec_runtime.results.study import InputFile
from prespec_runtime.tables.formats import read_sheet
from prespec_runtime.tables.ids import ReadWithPoints, plain_id
from prespec_runtime.tables.reading import convert
from prespec_runtime.tables.table import Source, Table

MAX_UNITS = 5000
_TOLERANCE = 1e-8


def read_correlation(path: Path, keys: list[str], *, with_digits: bool = True) -> tuple[Floats, InputFile]:
    matrix, table = correlation_table(path, keys)
    return matrix, table.describe(with_digits=with_digits)


def correlation_table(path: Path, keys: list[str]) -> tuple[Floats, Table]:
    """The matrix, and the cells that it was read from. Both are in the order of the keys."""

    def fault(message: str, remedy: str, code: Code = Code.VALUE) -> PrespecError:
        return refusal(code, message, remedy, place=path.name)

    if len(keys) > MAX_UNITS:
        raise fault(f"a correlation matrix may have {MAX_UNITS:,} units", "Use `dependence clusters`.", Code.LIMIT)
    specs = [ColumnSpec(key, "number", True, range=("-1.00000001", "1.00000001")) for key in keys]
    sheet = read_sheet(path, specs)
    sources = {spec.name: Source(spec, sheet.position(spec.name) or 0) for spec in specs}
    if any(source.position == 0 for source in sources.values()):
        raise fault("the matrix has no column of keys", "Put each row's key in a first column.", Code.HEADER)
    sources[""] = Source(ColumnSpec("", "category", True), 0)
    table = convert(ReadWithPoints("correlation", (), path.name, ("",), (), None, None, "utf-8"), sheet, sources, {})
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(table.values[""]):
        rows.setdefault(key, []).append(row)
    by_plain_id = {plain_id(key): found for key, found in rows.items() if key}
    for key in keys:
        rows.setdefault(key, by_plain_id.get(plain_id(key), []))
        if len(rows.get(key, ())) != 1:
            raise fault(f"the matrix has {len(rows.get(key, ()))} rows for `{key}`", "Give it exactly one.", Code.KEY)
    order = [rows[key][0] for key in keys]
    table.values = {name: values.gather(order) for name, values in table.values.items()}
    table.sources = {name: source._replace(records=np.array(order, np.intp)) for name, source in sources.items()}
    matrix = np.array([table.values[key].to_numpy() for key in keys]).reshape(len(keys), len(keys))
    for bad, problem in (
        (np.isnan(matrix), "is blank"),
        (np.abs(matrix - matrix.T) > _TOLERANCE, "differs from its mirror image"),
        (np.diag(np.abs(np.diag(matrix) - 1) > _TOLERANCE), "is not 1"),
    ):
        for column, row in np.argwhere(bad)[:1]:
            message = f"the correlation of `{keys[row]}` with `{keys[column]}` {problem}"
            remedy = "Give the full, symmetric matrix of correlations, with 1 on its diagonal."
            raise refusal(Code.VALUE, message, remedy, place=table.place(keys[column], row))
    if (smallest := np.linalg.eigvalsh(matrix).min(initial=0)) < -_TOLERANCE * len(keys):
        message = f"the matrix is not positive semidefinite: it has the eigenvalue {smallest:.3g}"
        raise fault(message, "No errors can have these correlations. Check the entries, or give more digits.")
    return (matrix + matrix.T) / 2, table
