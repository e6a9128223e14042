"""Standard output and standard error, wherever they lead."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from prespec.cli.printing import Exit
from prespec_compiler.diagnostics import Code, Diagnostic, render


@contextmanager
def standard_streams() -> Iterator[None]:
    """Around the whole program: write UTF-8, and end with a diagnostic if that fails. click sees to a closed pipe."""
    # Python has None for a stream that was closed before it started.
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # A narrower encoding has no minus sign, and a drafted spec must be UTF-8.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    try:
        yield
    except OSError as error:
        with suppress(OSError):
            click.echo(render(_diagnostic(error)), err=True)
        _discard_unwritten()
        sys.exit(Exit.FAULT)


def _diagnostic(error: OSError) -> Diagnostic:
    cause = error.strerror or str(error)
    if error.filename:
        return Diagnostic(Code.FILE, f"cannot use `{error.filename}`: {cause}", remedy="Check the path and its disk.")

    reason = "Files that the command had already written, such as a lock or a report, are whole."
    remedy = "Make room on the disk, or send the output elsewhere."
    return Diagnostic(Code.FILE, f"cannot finish writing: {cause}", reason=reason, remedy=remedy)


def _discard_unwritten() -> None:
    """Python would try again at exit, and print the failure."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in 1, 2:
        os.dup2(nowhere, descriptor)
