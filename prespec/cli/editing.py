"""Commands for editors."""

import click

from prespec.extras import require


@click.command()
@click.option("--stdio", is_flag=True, expose_value=False, help="Changes nothing. Many editors pass it.")
def lsp() -> None:
    """Serve an editor over the Language Server Protocol, on standard input and output."""
    require("pygls", "lsp")
    from prespec.lsp.server import serve

    serve()
