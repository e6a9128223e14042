"""Find repeated keys among more rows than fit in memory. Only 64-bit hashes of them go to a temporary file."""

import tempfile
from functools import cached_property
from typing import IO

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.arrays import Array
from prespec_runtime.tables.table import Table

_EDGES = np.arange(256, dtype=np.uint64) << np.uint64(56)
_AT_ONCE = 2**22
_MOST_SUSPECTS = 1000


def key_hashes(table: Table) -> Array:
    keys = {str(at): table.values[name] for at, name in enumerate(table.call.key)}
    return pl.DataFrame(keys).hash_rows(0).to_numpy()


class Repeats:
    def __init__(self) -> None:
        self._starts: list[Array] = []
        self._written = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def add(self, hashes: Array) -> None:
        """They are sorted."""
        try:
            self._file.write(hashes.data)
            self._file.flush()
        except OSError as error:
            message = f"cannot check the keys, for want of a temporary file: {error.strerror}"
            raise refusal(Code.FILE, message, "Make room for 8 bytes a row, or set TMPDIR to another folder.") from None
        self._starts.append(self._written + np.append(np.searchsorted(hashes, _EDGES), len(hashes)))
        self._written += len(hashes)

    def suspects(self) -> Array:
        """Some of the hashes that occur twice. Two different keys can share one."""
        found, step = np.empty(0, np.uint64), max(1, len(_EDGES) * _AT_ONCE // max(1, self._written))
        for first in range(0, len(_EDGES) if self._starts else 0, step):
            spans = (starts[[first, min(first + step, len(_EDGES))]] for starts in self._starts)
            hashes = np.concatenate([self._read(*span) for span in spans])
            hashes.sort()
            found = np.append(found, np.unique(hashes[1:][hashes[1:] == hashes[:-1]]))
            if len(found) >= _MOST_SUSPECTS:
                break
        if self._starts:
            self._file.close()
        return found[:_MOST_SUSPECTS]

    def _read(self, start: int, stop: int) -> Array:
        self._file.seek(8 * start)
        return np.frombuffer(self._file.read(8 * (stop - start)), np.uint64)
