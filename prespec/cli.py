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


def _say(headline: str, details: Iterable[str] = ()) -> None:
    click.echo(printable("\n  ".join([headline, *details])))


def _report_folder(spec: Path) -> Path:
    return spec.with_name(f"{spec.stem}-report")


def _files(_: click.Context, __: click.Parameter | None, pairs: tuple[str, ...]) -> dict[str, str]:
    files = {name: path for name, _, path in (pair.partition("=") for pair in pairs)}
    if not all(files.values()) or len(files) < len(pairs):
        raise click.BadParameter("write NAME=PATH, once for each table")
    return files


_PATH = click.Path(path_type=Path)
_spec_argument = click.argument("spec", type=_PATH)
_data_option = click.option(
    "--data", multiple=True, metavar="NAME=PATH", callback=_files, help="Read the table NAME from another file."
)

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of sentences.")
_sign_option = click.option("--sign", type=_PATH, metavar="KEY", help="Sign the entry with this SSH key.")
_timestamp_option = click.option(
    "--timestamp", metavar="URL", help="Have this RFC 3161 authority stamp the entry's digest."
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="prespec")
def main() -> None:
    """Write a study's plan before the outcomes exist, and run it when they do."""


@main.command()
@click.argument("template", required=False)
@click.argument("folder", type=_PATH, required=False)
@click.option("--from", "file", type=_PATH, metavar="FILE", help="Print a draft of this file's `data` block instead.")
@click.option("--sheet", metavar="NAME", help="With --from: the workbook's sheet.")
@click.option("--encoding", metavar="NAME", help="With --from: the text's encoding, if it is not UTF-8.")
def init(template: str | None, folder: Path | None, file: Path | None, sheet: str | None, encoding: str | None) -> None:
    """Write an example study, such as mergers, or draft a `data` block."""
    from prespec.examples import copy_template, draft_data, templates

    if (file is None) == (template is None) or (template and (sheet or encoding)):
        raise click.UsageError(f"Give either a TEMPLATE ({', '.join(templates())}) or --from FILE with its options.")
    if file is not None:
        click.echo(draft_data(file, sheet=sheet, encoding=encoding or "utf-8"))
        return
    if template not in templates():
        raise click.BadParameter(f"choose from {', '.join(templates())}", param_hint="TEMPLATE")
    spec = copy_template(template, folder or Path(template))
    click.echo(printable(f"Wrote {spec} and its data. Next:\n  prespec run {shlex.quote(str(spec))}"))


@main.command()
@click.argument("specs", nargs=-1, required=True)
@click.option(
    "--data",
    "with_data",
    is_flag=True,
    help="Also check the data files, and show no outcome. NAME=PATH after it reads the table NAME from another file.",
)
@click.option("--json", "as_json", is_flag=True, help="Also print the diagnostics as JSON.")
@click.pass_context
def check(ctx: click.Context, specs: tuple[str, ...], with_data: bool, as_json: bool) -> None:
    """Report every independent fault. Reads no data without --data."""
    pairs = tuple(word for word in specs if with_data and "=" in word and not word.endswith(".prespec"))
    files, paths = _files(ctx, None, pairs), [Path(word) for word in specs if word not in pairs]
    if not paths:
        raise click.UsageError("Name the spec to check.")
    records, readings = [], {}
    for path in paths:
        diagnostics, source, lines = _checked(path, files if with_data else None)
        _show(diagnostics, source, str(path))
        errors = sum(diagnostic.is_error for diagnostic in diagnostics)
        verdict = f"{path}: {counted(errors, 'error') if errors else 'ok'}"
        click.echo(printable("\n  ".join([verdict, *lines])), err=as_json or bool(errors))
        records += [_record(diagnostic, source, path) for diagnostic in diagnostics]
        readings[printable(str(path))] = [printable(line) for line in lines]
    ok = all(record["severity"] != "error" for record in records)
    if as_json:
        report = {"ok": ok, "diagnostics": records} | ({"data": readings} if with_data else {})
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    ctx.exit(0 if ok else Exit.FAULT)


def _checked(path: Path, files: dict[str, str] | None) -> tuple[tuple[Diagnostic, ...], str, list[str]]:
    """The diagnostics, the spec's text and, unless `files` is None, how the data were read."""
    try:
        spec = api.load(path)
    except PrespecError as error:
        return *_located(error)[:2], []
    try:
        return spec.advice, spec.source, [] if files is None else spec.check_data(files)
    except PrespecError as error:
        return (*spec.advice, *error.diagnostics), spec.source, []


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
    } | ({"place": printable(diagnostic.place)} if diagnostic.place else {})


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
    folder = out or _report_folder(spec)
    outcome.save(folder)
    if as_json:
        click.echo(outcome.results.to_json(), nl=False)
    else:
        click.echo(f"{outcome.summary()}\n\nReport: {printable(str(folder / 'report.html'))}")
    if outcome.added_to_lock:
        click.echo("The lock now records the outcomes. Commit it: the report does not verify without it.", err=True)
    if strict and (shortfalls := outcome.shortfalls()):
        click.echo(printable(f"Fails --strict: {'; '.join(shortfalls)}."), err=True)
        click.get_current_context().exit(Exit.NOT_STRICT)


@main.command()
@_spec_argument
@click.argument("folder", type=_PATH)
@_data_option
@click.option("--signers", type=_PATH, help="An allowed-signers file, against which to check the lock's signatures.")
@click.option("--roots", type=_PATH, help="PEM certificates, against which to check the lock's timestamps.")
def verify(spec: Path, folder: Path, data: dict[str, str], signers: Path | None, roots: Path | None) -> None:
    """Check a run's output against the spec, the lock and the data."""
    checked = api.load(spec).verify(folder, data, signers=signers, roots=roots)
    _say(f"{folder} is verified.", checked)


@main.command()
@_spec_argument
@_data_option
@_json_option
def plan(spec: Path, data: dict[str, str], as_json: bool) -> None:
    """Say whether the targets can be met, before any outcome exists."""
    from prespec_reports.prospects import render_prospects

    found = api.load(spec).prospects(data)
    click.echo(to_json(found) if as_json else render_prospects(found), nl=not as_json)


@main.command()
@_spec_argument
@click.option("--runs", type=click.IntRange(2, 1_000_000), default=api.RUNS, show_default=True, help="How many draws.")
@_data_option
@_json_option
def rehearse(spec: Path, runs: int, data: dict[str, str], as_json: bool) -> None:
    """Run the analyses on simulated outcomes, for their coverage and power."""
    from prespec_reports.rehearsal import render_rehearsal

    found = api.load(spec).rehearse(data, runs=runs, progress=sys.stderr.isatty())
    click.echo(to_json(found) if as_json else render_rehearsal(found), nl=not as_json)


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


@main.command()
@click.argument("specs", type=_PATH, nargs=-1, required=True)
@click.option("--check", "only_check", is_flag=True, help="Write nothing, and exit 1 if a file would change.")
def fmt(specs: tuple[Path, ...], only_check: bool) -> None:
    """Put specs in the one layout. Keeps comments and meaning."""
    from prespec.formatting import format_file

    failed = False
    for path in specs:
        try:
            if format_file(path, write=not only_check):
                _say(f"{path}: {'would change' if only_check else 'formatted'}")
                failed |= only_check
        except PrespecError as error:
            _show(*_located(error))
            failed = True
    click.get_current_context().exit(Exit.FAULT if failed else 0)


@main.command()
@_spec_argument
@_data_option
@_sign_option
@_timestamp_option
def lock(spec: Path, data: dict[str, str], sign: Path | None, timestamp: str | None) -> None:
    """Register the plan and the frozen values in NAME.lock."""
    done = api.load(spec).lock(data, sign=sign, timestamp=timestamp)
    _say(
        f"Locked {spec}, {_presence(done.outcomes_present)}. Commit the lock, and publish its digest:",
        [done.digest, f"The text for a registry is in {done.document}."],
    )


@main.command()
@_spec_argument
@click.option("--reason", required=True, help="Why the study changed. The report shows it.")
@_data_option
@_sign_option
@_timestamp_option
def amend(spec: Path, reason: str, data: dict[str, str], sign: Path | None, timestamp: str | None) -> None:
    """Add a change of the plan or the data to the lock."""
    done = api.load(spec).amend(reason, data, sign=sign, timestamp=timestamp)
    _say(f"Amended {spec}, {_presence(done.outcomes_present)}:", done.changes)
    _say("Commit the lock, and publish its digest:", [done.digest])


def _presence(outcomes: bool) -> str:
    return "with outcomes already present" if outcomes else "before any outcome"


@main.command()
@_spec_argument
@click.argument("revision", required=False)
@_data_option
def diff(spec: Path, revision: str | None, data: dict[str, str]) -> None:
    """Show the change in meaning since the lock, or since a git revision."""
    changes, since = api.load(spec).diff(revision, data), revision or "the lock"
    _say(f"Since {since}:" if changes else f"Nothing has changed in meaning since {since}.", changes)


@main.command()
@_spec_argument
@click.argument("folder", type=_PATH, required=False)
@click.option("--out", type=_PATH, help="The archive. [default: NAME-bundle.zip, beside NAME.prespec]")
@click.option("--with-data", is_flag=True, help="Include the data files, whole.")
@_data_option
def bundle(spec: Path, folder: Path | None, out: Path | None, with_data: bool, data: dict[str, str]) -> None:
    """Put the spec, the lock and a run's output in one archive."""
    study, archive = api.load(spec), out or spec.with_name(f"{spec.stem}-bundle.zip")
    _say(f"Wrote {archive}:", study.bundle(folder or _report_folder(spec), archive, data, with_data=with_data))
    if any(getattr(call, "restrictions", None) for call in study.plan.analyses):
        _say("Its certificate has a value for each unit, and is as confidential as the data.")


@main.command()
@click.argument("name", type=click.Choice(["plan", "lock", "results", "certificate"]))
def schema(name: str) -> None:
    """Print the JSON Schema of a stored format."""
    from prespec import schemas

    click.echo(schemas.schema(name), nl=False)
