"""The report as one HTML file that needs no network and no script."""

import zlib
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined, __version__
from jinja2.bccache import Bucket

from prespec_reports.document import Document, heading
from prespec_reports.figures import described


class _Compiled(FileSystemBytecodeCache):
    """Compiling the templates takes longer than filling them. They are kept beside the bytecode, which is trusted as much."""

    def __init__(self) -> None:
        # jinja notices a change to a template, but not to itself or to the settings below.
        settings = zlib.crc32(Path(__file__).read_bytes())
        super().__init__(str(Path(cache_from_source(__file__)).parent), f"%s.{__version__}.{settings:x}.jinja")

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    bytecode_cache=_Compiled(),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters["kind"] = lambda block: type(block).__name__
_ENVIRONMENT.filters["heading"] = heading
_ENVIRONMENT.filters["described"] = described


def render_html(document: Document) -> str:
    return _ENVIRONMENT.get_template("report.html").render(document=document)
