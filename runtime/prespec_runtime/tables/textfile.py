"""A data file: its digest and, for text, blocks of whole lines in UTF-8 that can be read again without being kept."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from prespec_compiler.diagnostics import Code, refusal

MAX_UNPACKED = 2**34
_ALWAYS_UNPACKED, _MOST_PACKED = 2**28, 200
_BLOCK = 2**22


class DataFile:
    def __init__(self, path: Path, encoding: str, *, name: str = "", stamp: tuple[int, int] | None = None) -> None:
        self.path, self.name, self.encoding = path, name or path.name, encoding
        self._unpacked = 0
        self._stamp = stamp
        self._digest: Future[str] | None = None

    def hashing(self) -> Self:
        """Hashing needs no interpreter lock, so it can go on beside the parsing."""
        pool = ThreadPoolExecutor(1)
        self._digest = pool.submit(self._hash)
        pool.shutdown(wait=False)
        return self

    @property
    def sha256(self) -> str:
        return self._digest.result() if self._digest else self._hash()

    @property
    def stamp(self) -> tuple[int, int]:
        with self.opened("bytes"):
            assert self._stamp
            return self._stamp

    def blocks(self, skipped: int = 0) -> Iterator[bytes]:
        """The lines after the first `skipped`, each ended by a line feed. Empty lines at the end are left out."""
        with self.opened("text", zlib.error) as raw:
            stream = self._unzipped(raw) if self.path.suffix.lower() == ".gz" else raw
            text = io.TextIOWrapper(
                stream, "utf-8-sig" if self.encoding == "utf-8" else self.encoding, errors="replace"
            )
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

    def require_unpacked_size(self, size: int) -> None:
        if size > (limit := min(MAX_UNPACKED, max(_ALWAYS_UNPACKED, _MOST_PACKED * self.path.stat().st_size))):
            message = f"`{self.name}` unpacks to more than {limit // 2**20:,} MiB, the limit for a file of its size"
            raise refusal(Code.LIMIT, message, "Save it as plain CSV.", place=str(self.path))

    def _unzipped(self, raw: io.BufferedReader) -> gzip.GzipFile:
        """Its size is counted once, before any of it is kept."""
        stream = gzip.GzipFile(fileobj=raw)
        if not self._unpacked:
            while stream.read(_BLOCK):
                self.require_unpacked_size(stream.tell())
            self._unpacked = stream.tell()
            stream.seek(0)
        return stream

    def _hash(self) -> str:
        with self.opened("bytes") as raw:
            return hashlib.file_digest(raw, "sha256").hexdigest()

    @contextmanager
    def opened(self, kind: str, *faults: type[BaseException]) -> Iterator[io.BufferedReader]:
        """`faults` are what the reader of this kind of file raises on a damaged one."""
        raw, faults = None, (OSError, ValueError, EOFError, *faults)
        try:
            if self.path.exists() and not self.path.is_file():
                raise ValueError("it is not a file")
            self._require_unchanged()
            with self.path.open("rb") as raw:
                yield raw
            self._require_unchanged()
        except faults as error:
            if raw is not None:
                message, remedy = (
                    f"`{self.name}` is damaged, or is not {kind}",
                    "Save it again, in the format that its name says.",
                )
                raise refusal(Code.FILE, message, remedy, place=str(self.path), reason=str(error)[:200]) from None
            remedy = "Check the path, which is relative to the spec, or give the file with `--data NAME=PATH`."
            cause = getattr(error, "strerror", error)
            raise refusal(Code.FILE, f"cannot read `{self.name}`: {cause}", remedy, place=str(self.path)) from None

    def _require_unchanged(self) -> None:
        status = self.path.stat()
        self._stamp = self._stamp or (status.st_size, status.st_mtime_ns)
        if self._stamp != (status.st_size, status.st_mtime_ns):
            remedy = "Run again when nothing is writing to it."
            raise refusal(Code.FILE, f"`{self.name}` changed while it was being read", remedy, place=str(self.path))
