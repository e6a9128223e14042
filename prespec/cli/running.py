"""Commands for a run and its output."""

import sys
from pathlib import Path

import click

from prespec import api, output
from prespec.cli.options import PATH, data_option, report_folder, scheduler_option, spec_argument
from prespec.cli.printing import Exit, say
from prespec_compiler.diagnostics import printable


class _Formats(click.Choice[str]):
    """One format, or several with commas between them."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return ",".join(click.Choice.convert(self, name.strip(), param, ctx) for name in value.split(","))


_format_option = click.option(
    "--format",
    "formats",
    multiple=True,
    type=_Formats(output.OPTIONAL),
    callback=lambda _, __, given: [name for names in given for name in names.split(",")],
    help="Also write this format. Repeat it, or give several with commas.",
)


def _where(folder: Path, formats: list[str]) -> list[str]:
    return [f"{output.FORMATS[name].title}: {folder / output.FORMATS[name].place}" for name in formats]


@click.command()
@spec_argument
@click.option("--out", type=PATH, help="The folder to write. [default: NAME-report, beside NAME.prespec]")
@_format_option
@data_option
@click.option("--json", "as_json", is_flag=True, help="Print the results instead of the summary.")
@click.option("--strict", is_flag=True, help="Exit 4 unless registered, with every claim supported and target met.")
@scheduler_option
def run(
    spec: Path,
    out: Path | None,
    formats: list[str],
    data: dict[str, str],
    as_json: bool,
    strict: bool,
    scheduler: str | None,
) -> None:
    """Run a study, and write its report, results and certificate."""
    study, folder = api.load(spec), out or report_folder(spec)
    due = output.formats_due(folder, formats)
    outcome = study.run(data, progress=sys.stderr.isatty(), scheduler=scheduler)
    outcome.save(folder, formats)
    if as_json:
        click.echo(outcome.results.to_json(), nl=False)
    else:
        click.echo(outcome.summary() + "\n\n" + printable("\n".join(_where(folder, due))))
    if outcome.added_to_lock:
        click.echo("The lock now records the outcomes. Commit it: the report does not verify without it.", err=True)
    if strict and (shortfalls := outcome.shortfalls()):
        click.echo(printable(f"Fails --strict: {'; '.join(shortfalls)}."), err=True)
        click.get_current_context().exit(Exit.NOT_STRICT)


@click.command()
@click.argument("folder", type=PATH)
@_format_option
def report(folder: Path, formats: list[str]) -> None:
    """Draw a run's report again from its results.json, without the data."""
    drawn = output.redraw(folder, formats)
    say(
        f"Drawn from {folder / output.RESULTS}. Nothing was checked: `prespec verify` does that.", _where(folder, drawn)
    )


@click.command()
@spec_argument
@click.argument("folder", type=PATH)
@data_option
@click.option("--signers", type=PATH, help="An allowed-signers file, against which to check the lock's signatures.")
@click.option("--roots", type=PATH, help="PEM certificates, against which to check the lock's timestamps.")
@click.option("--require-blind", is_flag=True, help="Fail unless the study is registered and blind, with no caution.")
@scheduler_option
def verify(
    spec: Path,
    folder: Path,
    data: dict[str, str],
    signers: Path | None,
    roots: Path | None,
    require_blind: bool,
    scheduler: str | None,
) -> None:
    """Check a run's output against the spec, the lock and the data."""
    checked = api.load(spec).verify(
        folder, data, signers=signers, roots=roots, require_blind=require_blind, scheduler=scheduler
    )
    say(f"{folder} is verified.", checked)


@click.command()
@spec_argument
@click.argument("folder", type=PATH, required=False)
@click.option("--out", type=PATH, help="The archive. [default: NAME-bundle.zip, beside NAME.prespec]")
@click.option("--with-data", is_flag=True, help="Include the data files, whole, and the certificate.")
@click.option("--with-certificate", is_flag=True, help="Include the certificate, which has values for single units.")
@data_option
@scheduler_option
def bundle(
    spec: Path,
    folder: Path | None,
    out: Path | None,
    with_data: bool,
    with_certificate: bool,
    data: dict[str, str],
    scheduler: str | None,
) -> None:
    """Put the spec, the lock and a run's output in one archive."""
    from prespec.bundle import notes_on

    study, archive = api.load(spec), out or spec.with_name(f"{spec.stem}-bundle.zip")
    folder = folder or report_folder(spec)
    names = study.bundle(
        folder, archive, data, with_data=with_data, with_certificate=with_certificate, scheduler=scheduler
    )
    say(f"Wrote {archive}:", names)
    for note in notes_on(names, folder, with_data=with_data):
        say(f"\n{note}")
