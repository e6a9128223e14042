"""Users' frames and arrays as polars ones. Neither pandas nor pyarrow is imported, and no value is interpreted."""

import datetime
import sys
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, listing, refusal
from prespec_runtime.tables.typed import Held


def held(name: str, frame: Any) -> Held:
    """The frame that stands in for the table of this name."""
    if (columns := named_columns(name, frame, with_index=True)) is None:
        message = f"a `{type(frame).__name__}` cannot be read as a table"
        remedy = "Give a path, a pandas, polars or Arrow frame, or a dict of columns."
        raise refusal(Code.TYPE, message, remedy, place=f"the data for `{name}`")
    return Held(name, side_by_side(name, columns))


def named_columns(place: str, frame: Any, *, with_index: bool = False) -> dict[str, Any] | None:
    """The columns of a frame or a dict, or None for anything else. `with_index` adds a pandas index that has a name."""
    if _is_pandas(frame, "DataFrame"):
        levels = [at for at, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
        items = [(frame.index.names[at], frame.index.get_level_values(at)) for at in levels if with_index]
        items += frame.items()
    elif isinstance(frame, Mapping):
        items = list(frame.items())
    elif isinstance(frame, pl.DataFrame | pl.LazyFrame) or (
        hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema")
    ):
        try:
            items = list(
                (frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame)).to_dict().items()
            )
        except pl.exceptions.PolarsError as error:
            message = f"cannot read the frame: {str(error).splitlines()[0]}"
            raise refusal(Code.FILE, message, "Mend the frame, or pass fewer columns.", place=place) from None
    else:
        return None
    if repeated := [name for name, count in Counter(str(name) for name, _ in items).items() if count > 1]:
        raise refusal(Code.HEADER, f"more than one column is named {listing(repeated)}", "Rename them.", place=place)
    return {str(name): values for name, values in items}


def side_by_side(place: str, columns: Mapping[str, Any]) -> pl.DataFrame:
    """Columns are matched by position, so they must have one length and, if they are pandas series, one index."""
    converted = {name: series(name, values) for name, values in columns.items()}
    indexes = {name: values.index for name, values in columns.items() if _is_pandas(values, "Series")}
    for name, values in converted.items():
        if len(values) != len(converted[first := next(iter(converted))]):
            message = f"`{name}` has {len(values):,} values, and `{first}` has {len(converted[first]):,}"
            raise refusal(Code.ROW, message, "Give one value for each row, with None for a blank.", place=place)
        if name in indexes and not indexes[name].equals(indexes[first := next(iter(indexes))]):
            message = f"`{name}` and `{first}` have different indexes, so their rows may not correspond"
            raise refusal(Code.ROW, message, "Take them from one frame, or align them with `reindex`.", place=place)
    return pl.DataFrame(converted)


def series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if _is_pandas(values, "Series") or _is_pandas(values, "Index") or _is_pandas(values, "Categorical"):
        return _from_pandas(sys.modules["pandas"].Series(values))
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        if named_columns(name, values) is None:
            return pl.Series(values)
    elif isinstance(values, list | tuple | range):
        if not any(isinstance(value, list | tuple | np.ndarray) for value in values):
            return _from_objects(list(values))
    elif hasattr(values, "__array__") and (array := np.asanyarray(values)).ndim == 1:
        return _from_numpy(np.ma.getdata(array)).set(pl.Series(np.ma.getmaskarray(array)), None)
    remedy = "Give a list, a series or an array of one dimension."
    raise refusal(Code.TYPE, f"this `{type(values).__name__}` is not one column of values", remedy, place=f"`{name}`")


def _is_pandas(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def _from_pandas(column: Any) -> pl.Series:
    dtype, blank = column.dtype, column.isna().to_numpy()
    if _is_pandas(dtype, "CategoricalDtype"):
        codes = pl.Series(column.cat.codes.to_numpy()).set(pl.Series(blank), None)
        return series("", dtype.categories).gather(codes)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(column.to_numpy())
    if (plain := getattr(dtype, "numpy_dtype", None)) is not None and plain.kind in "biuf":
        return _from_numpy(column.to_numpy(plain, na_value=plain.type(0))).set(pl.Series(blank), None)
    return _from_objects(np.where(blank, np.array(None), column.to_numpy(object)).tolist())


def _from_numpy(array: Any) -> pl.Series:
    if array.dtype.kind == "M":
        return pl.Series(array.astype("datetime64[us]"))
    if array.dtype.kind in "biuf" and array.dtype.itemsize <= 8:
        return pl.Series(array.astype(array.dtype.newbyteorder("="), copy=False), nan_to_null=True)
    return _from_objects(array.tolist())


def _from_objects(values: list[Any]) -> pl.Series:
    """Values of one kind keep their type. A mixture becomes text, to be checked like the cells of a file."""
    values = [value if type(value) is str else _plain(value) for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int} and all(abs(value or 0) < 2**63 for value in values):
        return pl.Series(values, dtype=pl.Int64)
    if kinds == {int, float} and all(abs(value) <= 2**53 for value in values if type(value) is int):
        return pl.Series(values, dtype=pl.Float64)
    if kinds in ({bool}, {float}, {datetime.date}):
        return pl.Series(values)
    text = (None if value is None else str(value).encode(errors="replace").decode() for value in values)
    return pl.Series(list(text), dtype=pl.String)


def _plain(value: Any) -> Any:
    if isinstance(value, np.floating):
        value = float(str(value))
    elif isinstance(value, np.generic):
        value = (value.astype("datetime64[us]") if isinstance(value, np.datetime64) else value).item()
    if isinstance(value, float | Decimal | datetime.datetime) and value != value:
        return None
    if isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None)
        return value.date() if value.time() == datetime.time() else value
    return None if value is getattr(sys.modules.get("pandas"), "NA", None) else value
