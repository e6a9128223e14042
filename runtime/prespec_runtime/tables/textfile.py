"""A data file: its digest and, for text, blocks of whole lines in UTF-8 that can be read again without being kept."""

import codecs
import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.tables.pointers import refuse_pointer

MAX_UNPACKED = 2**34
_ALWAYS_UNPACKED, _MOST_PACKED = 2**28, 200
_BLOCK = 2**22
_LONGEST_HEADER = 2**20
_MOST_EMPTY_LINES = 10_000_000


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
            empty = 0
            for block in self._lines(raw, skipped):
                if not block.endswith(b"\n\n") and block.endswith(b"\n") and block != b"\n" and not empty:
                    yield block
                elif lines := block.rstrip(b"\n"):
                    self._require_short_gap(empty + len(lines) - len(lines.lstrip(b"\n")))
                    yield b"\n" * empty + lines + b"\n"
                    empty = max(0, len(block) - len(lines) - 1)
                else:
                    empty += len(block)

    def _require_short_gap(self, empty_lines: int) -> None:
        if empty_lines > _MOST_EMPTY_LINES:
            message = f"`{self.name}` has more than {_MOST_EMPTY_LINES:,} empty lines between two rows"
            raise refusal(Code.LIMIT, message, "Remove them.", place=str(self.path))

    def _lines(self, raw: io.BufferedReader, skipped: int) -> Iterator[bytes]:
        is_packed = self.path.suffix.lower() == ".gz"
        if self.encoding == "utf-8" and not is_packed and _skip_plain_lines(raw, skipped):
            return _plain_lines(raw)
        return _decoded_lines(self._unzipped(raw) if is_packed else raw, self.encoding, skipped)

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
        refuse_pointer(self.path, self.name)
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


def _decoded_lines(stream: io.BufferedReader | gzip.GzipFile, encoding: str, skipped: int) -> Iterator[bytes]:
    text = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors="replace")
    for _ in range(skipped):
        text.readline()
    while block := (text.read(_BLOCK) + text.readline()).encode(errors="replace"):
        yield block


def _skip_plain_lines(raw: io.BufferedReader, skipped: int) -> bool:
    """Whether the first lines end in line feeds. If not, the file is left at its start."""
    start = len(codecs.BOM_UTF8) * (raw.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8)
    raw.seek(start)
    lines = [raw.readline(_LONGEST_HEADER) for _ in range(skipped + 1)]
    plain = all(line.endswith(b"\n") and b"\r" not in line[:-2] for line in lines)
    raw.seek(start + sum(map(len, lines[:-1])) if plain else 0)
    return plain


def _plain_lines(raw: io.BufferedReader) -> Iterator[bytes]:
    """What `_decoded_lines` gives for UTF-8. A block that needs no change is never copied."""
    while True:
        start = raw.tell()
        raw.seek(start + _BLOCK)
        size = _BLOCK + len(raw.readline())
        raw.seek(start)
        if not (block := raw.read(size)):
            return
        if not block.isascii():
            try:
                block.decode()
            except UnicodeDecodeError:
                block = block.decode(errors="replace").encode()
        if b"\r" in block:
            codes = np.frombuffer(block, np.uint8)
            paired = (codes.take(np.flatnonzero(codes == ord("\r")) + 1, mode="clip") == ord("\n")).all()
            block = block.replace(b"\r", b"") if paired else block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield block
