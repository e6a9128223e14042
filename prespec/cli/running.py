"""Commands for a run and its output."""

import sys
from pathlib import Path

import click

from prespec import api
from prespec.cli.options import PATH, data_option, report_folder, spec_argument
from prespec.cli.printing import Exit, say
from prespec_compiler.diagnostics import (
    printable,
)


@click.command()
@spec_argument
@click.option("--out", type=PATH, help="The folder to write. [default: NAME-report, beside NAME.prespec]")
@data_option
@click.option("--json", "as_json", is_flag=True, help="Print the results instead of the summary.")
@click.option("--strict", is_flag=True, help="Exit 4 unless registered, with every claim supported and target met.")
def run(spec: Path, out: Path | None, data: dict[str, str], as_json: bool, strict: bool) -> None:
    """Run a study, and write its report, results and certificate."""
    outcome = api.load(spec).run(data, progress=sys.stderr.isatty())
    folder = out or report_folder(spec)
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


@click.command()
@spec_argument
@click.argument("folder", type=PATH)
@data_option
@click.option("--signers", type=PATH, help="An allowed-signers file, against which to check the lock's signatures.")
@click.option("--roots", type=PATH, help="PEM certificates, against which to check the lock's timestamps.")
def verify(spec: Path, folder: Path, data: dict[str, str], signers: Path | None, roots: Path | None) -> None:
    """Check a run's output against the spec, the lock and the data."""
    checked = api.load(spec).verify(folder, data, signers=signers, roots=roots)
    say(f"{folder} is verified.", checked)


@click.command()
@spec_argument
@click.argument("folder", type=PATH, required=False)
@click.option("--out", type=PATH, help="The archive. [default: NAME-bundle.zip, beside NAME.prespec]")
@click.option("--with-data", is_flag=True, help="Include the data files, whole.")
@data_option
def bundle(spec: Path, folder: Path | None, out: Path | None, with_data: bool, data: dict[str, str]) -> None:
    """Put the spec, the lock and a run's output in one archive."""
    study, archive = api.load(spec), out or spec.with_name(f"{spec.stem}-bundle.zip")
    say(f"Wrote {archive}:", study.bundle(folder or report_folder(spec), archive, data, with_data=with_data))
    if any(getattr(call, "restrictions", None) for call in study.plan.analyses):
        say("Its certificate has a value for each unit, and is as confidential as the data.")
