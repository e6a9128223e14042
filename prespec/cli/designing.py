"""Commands for the time before the outcomes."""

import sys
from pathlib import Path

import click

from prespec import api
from prespec.cli.options import PATH, data_option, json_option, scheduler_option, spec_argument
from prespec.cli.printing import Exit
from prespec_compiler.diagnostics import (
    counted,
    printable,
)
from prespec_runtime.results.study import to_json


@click.command()
@spec_argument
@data_option
@json_option
def plan(spec: Path, data: dict[str, str], as_json: bool) -> None:
    """Say whether the targets can be met, before any outcome exists."""
    from prespec_reports.prospects import render_prospects

    found = api.load(spec).prospects(data)
    click.echo(to_json(found) if as_json else render_prospects(found), nl=not as_json)
    if errors := dict.fromkeys(prospect.error for prospect in found.analyses.values() if prospect.error):
        click.echo("\n".join(errors), err=True)
        click.get_current_context().exit(Exit.FAULT)


@click.command()
@spec_argument
@click.option("--runs", type=click.IntRange(2, 1_000_000), default=api.RUNS, show_default=True, help="How many draws.")
@data_option
@json_option
@scheduler_option
def rehearse(spec: Path, runs: int, data: dict[str, str], as_json: bool, scheduler: str | None) -> None:
    """Run the analyses on simulated outcomes, for their coverage and power."""
    from prespec_reports.rehearsal import render_rehearsal

    found = api.load(spec).rehearse(data, runs=runs, progress=sys.stderr.isatty(), scheduler=scheduler)
    click.echo(to_json(found) if as_json else render_rehearsal(found), nl=not as_json)


@click.command()
@spec_argument
@click.option("--analysis", metavar="NAME", help="Which measure analysis, if there are several.")
@click.option("--out", type=PATH, help="The sheet, .xlsx or .csv. [default: NAME-audit.xlsx, beside NAME.prespec]")
@click.option("--show", multiple=True, metavar="COLUMN", help="A column for the raters to read, such as the text.")
@data_option
@scheduler_option
def sample(
    spec: Path,
    analysis: str | None,
    out: Path | None,
    show: tuple[str, ...],
    data: dict[str, str],
    scheduler: str | None,
) -> None:
    """Draw the audit, and write a sheet for the raters."""
    sheet = out or spec.with_name(f"{spec.stem}-audit.xlsx")
    keys = api.load(spec).sample(sheet, analysis, show, data, scheduler=scheduler)
    click.echo(printable(f"Drew {counted(len(keys), 'row')} into {sheet}."))
