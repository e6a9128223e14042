"""The command line: a thin layer over the API."""

import gc
import os
from typing import Any

import click

from prespec.cli import designing, editing, helping, registering, running, writing
from prespec.cli.interrupt import interruptible
from prespec.cli.printing import Exit, hint, located, show
from prespec.cli.streams import standard_streams
from prespec.version import VERSION
from prespec_compiler.diagnostics import PrespecError, VerificationError, printable


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a program. Start-up is mostly imports, whose objects the collector would scan again and again."""
        gc.set_threshold(200_000, 20, 100)
        # Idle BLAS threads would otherwise spin, on the cores that the reading needs.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
        try:
            with interruptible(), standard_streams():
                return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PrespecError as error:
            show(*located(error))
            ctx.exit(Exit.NOT_VERIFIED if isinstance(error, VerificationError) else Exit.FAULT)
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message()), error.ctx) from None
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)
        finally:
            hint(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="prespec")
def main() -> None:
    """Write a study's plan before the outcomes exist, and run it when they do."""


for _module in (writing, designing, registering, running, editing, helping):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
