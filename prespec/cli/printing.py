"""How the commands speak and exit."""

from collections.abc import Iterable
from enum import IntEnum

import click

from prespec import api
from prespec_compiler.diagnostics import (
    Diagnostic,
    PrespecError,
    printable,
    render,
)

_FIRST_ERROR = "prespec.first_error"


class Exit(IntEnum):
    """click itself exits with 2 on wrong usage."""

    FAULT = 1
    NOT_VERIFIED = 3
    NOT_STRICT = 4
    INTERRUPTED = 130


def located(error: PrespecError) -> tuple[tuple[Diagnostic, ...], str, str]:
    if isinstance(error, api.SpecError):
        return error.diagnostics, error.source, str(error.path)
    return error.diagnostics, "", ""


def show(diagnostics: Iterable[Diagnostic], source: str, file: str) -> None:
    for diagnostic in diagnostics:
        head, colon, rest = render(diagnostic, source, file).partition(":")
        click.echo(click.style(head, fg="red" if diagnostic.is_error else "yellow", bold=True) + colon + rest, err=True)
        if diagnostic.is_error:
            click.get_current_context().meta.setdefault(_FIRST_ERROR, diagnostic.code)


def hint(ctx: click.Context) -> None:
    """The last line of a command that showed errors."""
    if code := ctx.meta.get(_FIRST_ERROR):
        click.echo(f"For more about an error, run `prespec explain {code}`.", err=True)


def say(headline: str, details: Iterable[str] = ()) -> None:
    click.echo(printable("\n  ".join([headline, *details])))
