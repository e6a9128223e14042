"""The command line: a thin layer over the API."""

import gc
import shlex
import sys
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from typing import Any

import click
import msgspec

from prespec import api
from prespec.version import VERSION
from prespec_compiler.diagnostics import (
    Diagnostic,
    PrespecError,
    VerificationError,
    counted,
    position,
    printable,
    render,
)
from prespec_runtime.results import to_json


class Exit(IntEnum):
    """click itself exits with 2 on wrong usage."""

    FAULT = 1
    NOT_VERIFIED = 3
    NOT_STRICT = 4


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a program. Start-up is mostly imports, whose objects the collector would scan again and again."""
        gc.set_threshold(200_000, 20, 100)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PrespecError as error:
            _show(*_located(error))
            ctx.exit(Exit.NOT_VERIFIED if isinstance(error, VerificationError) else Exit.FAULT)


def _located(error: PrespecError) -> tuple[tuple[Diagnostic, ...], str, str]:
    if isinstance(error, api.SpecError):
        return error.diagnostics, error.source, str(error.path)
    return error.diagnostics, "", ""


def _show(diagnostics: Iterable[Diagnostic], source: str, file: str) -> None:
    for diagnostic in diagnostics:
        head, colon, rest = render(diagnostic, source, file).partition(":")
        click.echo(click.style(head, fg="red" if diagnostic.is_error else "yellow", bold=True) + colon + rest, err=True)


def _files(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    files = {name: path for name, _, path in (pair.partition("=") for pair in pairs)}
    if not all(files.values()) or len(files) < len(pairs):
        raise click.BadParameter("write NAME=PATH, once for each table")
    return files


_PATH = click.Path(path_type=Path)
_spec_argument = click.argument("spec", type=_PATH)
_data_option = click.option(
    "--data", multiple=True, metavar="NAME=PATH", callback=_files, help="Read the table NAME from another file."
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="prespec")
def main() -> None:
    """Write a study's plan before the outcomes exist, and run it when they do."""


@main.command()
@click.argument("template")
@click.argument("folder", type=_PATH, required=False)
def init(template: str, folder: Path | None) -> None:
    """Write an example study, such as mergers, with its data."""
    from prespec.examples import copy_template, templates

    if template not in templates():
        raise click.BadParameter(f"choose from {', '.join(templates())}", param_hint="TEMPLATE")
    spec = copy_template(template, folder or Path(template))
    click.echo(printable(f"Wrote {spec} and its data. Next:\n  prespec run {shlex.quote(str(spec))}"))


@main.command()
@click.argument("specs", type=_PATH, nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Also print the diagnostics as JSON.")
def check(specs: tuple[Path, ...], as_json: bool) -> None:
    """Report every independent fault. Reads no data."""
    records = []
    for path in specs:
        try:
            spec = api.load(path)
            diagnostics, source = spec.advice, spec.source
        except PrespecError as error:
            diagnostics, source, _ = _located(error)
        _show(diagnostics, source, str(path))
        errors = sum(diagnostic.is_error for diagnostic in diagnostics)
        click.echo(printable(f"{path}: {counted(errors, 'error') if errors else 'ok'}"), err=as_json or bool(errors))
        records += [_record(diagnostic, source, path) for diagnostic in diagnostics]
    ok = all(record["severity"] != "error" for record in records)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode({"ok": ok, "diagnostics": records})))
    click.get_current_context().exit(0 if ok else Exit.FAULT)


def _record(diagnostic: Diagnostic, source: str, path: Path) -> dict[str, object]:
    line, column = position(source, diagnostic.labels[0].span[0]) if diagnostic.labels else (None, None)
    return {
        "file": printable(str(path)),
        "line": line,
        "column": column,
        "severity": "error" if diagnostic.is_error else "advice",
        "code": diagnostic.code,
        "message": diagnostic.message,
        "reason": diagnostic.reason,
        "remedy": diagnostic.remedy,
    }


@main.command("compile")
@_spec_argument
def compile_(spec: Path) -> None:
    """Print the plan of runtime calls, as canonical JSON."""
    click.echo(api.load(spec).plan.canonical_json())


@main.command()
@_spec_argument
@click.option("--out", type=_PATH, help="The folder to write. [default: NAME-report, beside NAME.prespec]")
@_data_option
@click.option("--json", "as_json", is_flag=True, help="Print the results instead of the summary.")
@click.option("--strict", is_flag=True, help="Exit 4 unless registered, with every claim supported and target met.")
def run(spec: Path, out: Path | None, data: dict[str, str], as_json: bool, strict: bool) -> None:
    """Run a study, and write its report, results and certificate."""
    outcome = api.load(spec).run(data, progress=sys.stderr.isatty())
    folder = out or spec.with_name(f"{spec.stem}-report")
    outcome.save(folder)
    if as_json:
        click.echo(outcome.results.to_json(), nl=False)
    else:
        click.echo(f"{outcome.summary()}\n\nReport: {printable(str(folder / 'report.html'))}")
    if strict and (shortfalls := outcome.shortfalls()):
        click.echo(printable(f"Fails --strict: {'; '.join(shortfalls)}."), err=True)
        click.get_current_context().exit(Exit.NOT_STRICT)


@main.command()
@_spec_argument
@click.argument("folder", type=_PATH)
@_data_option
def verify(spec: Path, folder: Path, data: dict[str, str]) -> None:
    """Check a run's output against the spec and the data."""
    checked = api.load(spec).verify(folder, data)
    click.echo(printable("\n  ".join([f"{folder} is verified.", *checked])))


@main.command()
@_spec_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of sentences.")
def plan(spec: Path, as_json: bool) -> None:
    """Find the cheapest refresh plan, before any data exist."""
    from prespec_reports.terminal import render_prospects

    found = api.load(spec).prospects()
    click.echo(to_json(found) if as_json else render_prospects(found), nl=not as_json)


@main.command()
@_spec_argument
@click.option("--analysis", metavar="NAME", help="Which measure analysis, if there are several.")
@click.option("--out", type=_PATH, help="The sheet, .xlsx or .csv. [default: NAME-audit.xlsx, beside NAME.prespec]")
@click.option("--show", multiple=True, metavar="COLUMN", help="A column for the raters to read, such as the text.")
@_data_option
def sample(spec: Path, analysis: str | None, out: Path | None, show: tuple[str, ...], data: dict[str, str]) -> None:
    """Draw the audit, and write a sheet for the raters."""
    sheet = out or spec.with_name(f"{spec.stem}-audit.xlsx")
    keys = api.load(spec).sample(sheet, analysis, show, data)
    click.echo(printable(f"Drew {counted(len(keys), 'row')} into {sheet}."))
