"""Commands that help with prespec itself."""

import click

from prespec.cli.options import completing
from prespec_compiler.diagnostics import Code, did_you_mean, printable


@click.command()
@click.argument("code", required=False, shell_complete=completing(lambda: Code))
def explain(code: str | None) -> None:
    """Tell the longer story of a diagnostic, such as E402, or list the codes."""
    from prespec_compiler.explanations import explanations, render_explanation

    stories = explanations()
    if code is None:
        click.echo("\n".join(f"{known}  {story.cause}" for known, story in stories.items()))
        return
    try:
        known = Code(code.upper())
    except ValueError:
        sentences = f"there is no code `{printable(code)}`.", did_you_mean(code, Code), "`prespec explain` lists them."
        raise click.BadParameter(" ".join(filter(None, sentences)), param_hint="CODE") from None
    click.echo(render_explanation(known, stories[known]))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes prespec's commands in a shell.

    \b
    bash, in ~/.bashrc:                  eval "$(prespec completion bash)"
    zsh, in ~/.zshrc after compinit:     eval "$(prespec completion zsh)"
    fish, in ~/.config/fish/config.fish: prespec completion fish | source
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    completer = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    click.echo(completer(ctx.find_root().command, {}, "prespec", "_PRESPEC_COMPLETE").source())
