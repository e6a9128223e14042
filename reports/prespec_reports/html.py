"""The report as one HTML file that needs no network and no script."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from prespec_reports.document import Document, heading
from prespec_reports.figures import described

_ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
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
