"""A progress bar on standard error, for work that lasts more than half a second."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prespec_compiler.diagnostics import printable


@contextmanager
def progress_bar(name: str, size: float) -> Iterator[Callable[[float], None]]:
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}"
    with tqdm(desc=printable(name), total=size, bar_format=layout, delay=0.5, leave=False) as bar:
        yield lambda step: bar.update(min(step, size - bar.n))
