"""The arguments that several commands take."""

from collections.abc import Callable, Iterable
from pathlib import Path

import click


def report_folder(spec: Path) -> Path:
    return spec.with_name(f"{spec.stem}-report")


def data_files(_: click.Context, __: click.Parameter | None, pairs: tuple[str, ...]) -> dict[str, str]:
    files = {name: path for name, _, path in (pair.partition("=") for pair in pairs)}
    if not all(files.values()) or len(files) < len(pairs):
        raise click.BadParameter("write NAME=PATH, once for each table")
    return files


def completing(words: Callable[[], Iterable[str]]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion from words that are found only when they are asked for."""
    return lambda _, __, start: [str(word) for word in words() if word.casefold().startswith(start.casefold())]


PATH = click.Path(path_type=Path)


spec_argument = click.argument("spec", type=PATH)


data_option = click.option(
    "--data", multiple=True, metavar="NAME=PATH", callback=data_files, help="Read the table NAME from another file."
)


scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Share the work among the workers of this Dask scheduler."
)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of sentences.")
