"""Keep outcomes out of the errors of the commands that are used before the outcomes may be seen."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.tables.sheet import folded

_Result = TypeVar("_Result")


def concealing(columns: Sequence[ColumnSpec], work: Callable[[], _Result]) -> _Result:
    """Do the work. Its errors show the values of no column but those that are frozen wherever `columns` has them."""
    try:
        return work()
    except PrespecError as error:
        faults = dict.fromkeys(_concealed(fault, columns) for fault in error.diagnostics)
    # Raised out here, so that the first error, which shows the values, is not attached to it.
    raise PrespecError(*faults)


def _concealed(fault: Diagnostic, columns: Sequence[ColumnSpec]) -> Diagnostic:
    if (shown := fault.shows) and not all(_is_frozen(name, columns) for name in shown.columns):
        return replace(fault, message=shown.message, reason=shown.reason, remedy=shown.remedy, shows=None)
    if fault.code == Code.ROW:
        return replace(fault, reason="")
    if fault.code == Code.HEADER and fault.reason:
        # What is nearest to a header may be a row of values.
        return replace(fault, reason="`prespec init --from FILE` lists a file's columns.")
    return fault


def _is_frozen(name: str, columns: Sequence[ColumnSpec]) -> bool:
    return {spec.frozen for spec in columns if spec.matches(name) or folded(spec.name) == folded(name)} == {True}
