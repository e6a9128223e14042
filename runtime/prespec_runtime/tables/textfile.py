"""A text file as blocks of whole lines in UTF-8, which can be read again without being kept in memory."""

import hashlib
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from prespec_compiler.diagnostics import Code, refusal

_BLOCK = 2**22


class TextFile:
    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self._stamp: tuple[int, int] | None = None
        # Hashing needs no interpreter lock, so it goes on beside the parsing.
        pool = ThreadPoolExecutor(1)
        self._digest = pool.submit(self._hash)
        pool.shutdown(wait=False)

    @property
    def sha256(self) -> str:
        return self._digest.result()

    def blocks(self, skipped: int = 0) -> Iterator[bytes]:
        """The lines after the first `skipped`, each ended by a line feed. Empty lines at the end are left out."""
        with self._opened() as raw:
            text = io.TextIOWrapper(raw, "utf-8-sig" if self.encoding == "utf-8" else self.encoding, errors="replace")
            for _ in range(skipped):
                text.readline()
            empty = 0
            while block := (text.read(_BLOCK) + text.readline()).encode(errors="replace"):
                if not block.endswith(b"\n\n") and block.endswith(b"\n") and block != b"\n" and not empty:
                    yield block
                elif lines := block.rstrip(b"\n"):
                    yield b"\n" * empty + lines + b"\n"
                    empty = max(0, len(block) - len(lines) - 1)
                else:
                    empty += len(block)

    def _hash(self) -> str:
        with self._opened() as raw:
            return hashlib.file_digest(raw, "sha256").hexdigest()

    @contextmanager
    def _opened(self) -> Iterator[io.BufferedReader]:
        try:
            if self.path.exists() and not self.path.is_file():
                raise ValueError("it is not a file")
            self._require_unchanged()
            with self.path.open("rb") as raw:
                yield raw
            self._require_unchanged()
        except (OSError, ValueError) as error:
            remedy = "Check the path, which is relative to the spec, or give the file with `--data NAME=PATH`."
            cause = getattr(error, "strerror", error)
            raise refusal(Code.FILE, f"cannot read `{self.path.name}`: {cause}", remedy, place=str(self.path)) from None

    def _require_unchanged(self) -> None:
        status = self.path.stat()
        self._stamp = self._stamp or (status.st_size, status.st_mtime_ns)
        if self._stamp != (status.st_size, status.st_mtime_ns):
            remedy = "Run again when nothing is writing to it."
            raise refusal(
                Code.FILE, f"`{self.path.name}` changed while it was being read", remedy, place=str(self.path)
            )
