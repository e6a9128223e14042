"""One task, as a Dask worker runs it. Everything travels as bytes, which only a worker with the right versions opens."""

import io
import os
import pickle
import threading
from functools import cache
from importlib import metadata
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from prespec_compiler.diagnostics import PrespecError

_PACKAGES = ("prespec", "polars", "numpy", "scipy", "scikit-learn", "lightgbm")
"""Those on which hashes, digests, random draws and fits depend."""

_opened: WeakKeyDictionary[io.BytesIO, Any] = WeakKeyDictionary()
"""Each parcel's task and shared value, for as long as Dask keeps the parcel on this worker."""
_opening = threading.Lock()


class Refused(NamedTuple):
    error: PrespecError
    unseen: list[str]
    """The places that the error names and this worker cannot read."""


@cache
def versions() -> dict[str, str]:
    return {name: next((one.version for one in metadata.distributions(name=name)), "(absent)") for name in _PACKAGES}


def run(parcel: io.BytesIO, item: bytes) -> bytes:
    """The task's result, or `Refused`."""
    with _opening:
        if parcel not in _opened:
            _opened[parcel] = pickle.loads(parcel.getvalue())
        task, shared = _opened[parcel]
    try:
        result = task(shared, pickle.loads(item))
    except PrespecError as error:
        result = Refused(error, [fault.place for fault in error.diagnostics if not os.access(fault.place, os.R_OK)])
    return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
