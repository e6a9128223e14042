"""Commands for writing a spec."""

import shlex
from pathlib import Path

import click
import msgspec

from prespec import api
from prespec.cli.options import PATH, completing, data_files, scheduler_option, spec_argument
from prespec.cli.printing import Exit, located, say, show
from prespec_compiler.diagnostics import (
    Diagnostic,
    PrespecError,
    counted,
    position,
    printable,
)


def _templates() -> list[str]:
    from prespec.examples import templates

    return templates()


@click.command()
@click.argument("template", required=False, shell_complete=completing(_templates))
@click.argument("folder", type=PATH, required=False)
@click.option("--from", "file", type=PATH, metavar="FILE", help="Print a draft of this file's `data` block instead.")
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


@click.command()
@click.argument("specs", type=click.Path(readable=False), nargs=-1, required=True)
@click.option(
    "--data",
    "with_data",
    is_flag=True,
    help="Also check the data files, and show no outcome. NAME=PATH after it reads the table NAME from another file.",
)
@click.option("--json", "as_json", is_flag=True, help="Also print the diagnostics as JSON.")
@scheduler_option
@click.pass_context
def check(ctx: click.Context, specs: tuple[str, ...], with_data: bool, as_json: bool, scheduler: str | None) -> None:
    """Report every independent fault. Reads no data without --data."""
    pairs = tuple(word for word in specs if with_data and "=" in word and not word.endswith(".prespec"))
    files, paths = data_files(ctx, None, pairs), [Path(word) for word in specs if word not in pairs]
    if not paths:
        raise click.UsageError("Name the spec to check.")
    if scheduler is not None and not with_data:
        raise click.UsageError("--scheduler needs --data.")
    records, readings = [], {}
    for path in paths:
        diagnostics, source, lines = _checked(path, files if with_data else None, scheduler)
        show(diagnostics, source, str(path))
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


def _checked(
    path: Path, files: dict[str, str] | None, scheduler: str | None
) -> tuple[tuple[Diagnostic, ...], str, list[str]]:
    """The diagnostics, the spec's text and, unless `files` is None, how the data were read."""
    try:
        spec = api.load(path)
    except PrespecError as error:
        return *located(error)[:2], []
    try:
        return spec.advice, spec.source, [] if files is None else spec.check_data(files, scheduler=scheduler)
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


@click.command()
@click.argument("specs", type=PATH, nargs=-1, required=True)
@click.option("--check", "only_check", is_flag=True, help="Write nothing, and exit 1 if a file would change.")
def fmt(specs: tuple[Path, ...], only_check: bool) -> None:
    """Put specs in the one layout. Keeps comments and meaning."""
    from prespec.formatting import format_file

    failed = False
    for path in specs:
        try:
            if format_file(path, write=not only_check):
                say(f"{path}: {'would change' if only_check else 'formatted'}")
                failed |= only_check
        except PrespecError as error:
            show(*located(error))
            failed = True
    click.get_current_context().exit(Exit.FAULT if failed else 0)


@click.command("compile")
@spec_argument
def compile_(spec: Path) -> None:
    """Print the plan of runtime calls, as canonical JSON."""
    click.echo(api.load(spec).plan.canonical_json())


@click.command()
@click.argument("name", type=click.Choice(["plan", "lock", "results", "certificate"]))
def schema(name: str) -> None:
    """Print the JSON Schema of a stored format."""
    from prespec import schemas

    click.echo(schemas.schema(name), nl=False)
