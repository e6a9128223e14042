"""Commands for the lock."""

from pathlib import Path

import click

from prespec import api
from prespec.cli.options import PATH, data_option, scheduler_option, spec_argument
from prespec.cli.printing import say

_sign_option = click.option("--sign", type=PATH, metavar="KEY", help="Sign the entry with this SSH key.")


_timestamp_option = click.option(
    "--timestamp", metavar="URL", help="Have this RFC 3161 authority stamp the entry's digest."
)


@click.command()
@spec_argument
@data_option
@_sign_option
@_timestamp_option
@scheduler_option
def lock(spec: Path, data: dict[str, str], sign: Path | None, timestamp: str | None, scheduler: str | None) -> None:
    """Register the plan and the frozen values in NAME.lock."""
    done = api.load(spec).lock(data, sign=sign, timestamp=timestamp, scheduler=scheduler)
    say(
        f"Locked {spec}, {_presence(done.outcomes_present)}. Commit the lock, and publish its digest:",
        [done.digest, f"The text for a registry is in {done.document}."],
    )
    _warn(done)


def _warn(done: api.Registered | api.Amended) -> None:
    if done.cautions:
        say("The report will carry these cautions:", [caution.message for caution in done.cautions])
    if done.not_estimable:
        say(
            "Warning: the frozen columns cannot support all of the plan. Use `prespec amend` to change it.",
            done.not_estimable,
        )


@click.command()
@spec_argument
@click.option("--reason", required=True, help="Why the study changed. The report shows it.")
@data_option
@_sign_option
@_timestamp_option
@scheduler_option
def amend(
    spec: Path, reason: str, data: dict[str, str], sign: Path | None, timestamp: str | None, scheduler: str | None
) -> None:
    """Add a change of the plan or the data to the lock."""
    done = api.load(spec).amend(reason, data, sign=sign, timestamp=timestamp, scheduler=scheduler)
    say(f"Amended {spec}, {_presence(done.outcomes_present)}:", done.changes)
    say("Commit the lock, and publish its digest:", [done.digest])
    _warn(done)


def _presence(outcomes: bool) -> str:
    return "with outcomes already present" if outcomes else "before any outcome"


@click.command()
@spec_argument
@click.argument("revision", required=False)
@data_option
@scheduler_option
def diff(spec: Path, revision: str | None, data: dict[str, str], scheduler: str | None) -> None:
    """Show the change in meaning since the lock, or since a git revision."""
    changes, since = api.load(spec).diff(revision, data, scheduler=scheduler), revision or "the lock"
    say(f"Since {since}:" if changes else f"Nothing has changed in meaning since {since}.", changes)
