"""Where the passes collect what they find, so that checking goes on past a fault."""

from collections.abc import Iterable

from prespec_compiler.diagnostics import Code, Diagnostic, Label, did_you_mean, listing
from prespec_grammar.syntax import Name

MAX_ERRORS = 200


class TooManyErrors(Exception):
    pass


class Findings:
    def __init__(self) -> None:
        self._found: dict[Diagnostic, None] = {}
        self.errors = 0

    def add(self, code: Code, message: str, *labels: Label, reason: str = "", remedy: str) -> None:
        diagnostic = Diagnostic(code, message, labels, reason, remedy)
        self.errors += diagnostic.is_error and diagnostic not in self._found
        self._found[diagnostic] = None
        if self.errors >= MAX_ERRORS:
            raise TooManyErrors

    def unknown(self, noun: str, name: Name, known: Iterable[str], otherwise: str = "") -> None:
        choices = sorted(known)
        self.add(
            Code.UNKNOWN_NAME,
            f"there is no {noun} `{name.name}`",
            Label(name.span),
            remedy=did_you_mean(name.name, choices) or otherwise or f"Use {listing(choices, last='or')}.",
        )

    def duplicate(self, noun: str, name: Name, first: tuple[int, int]) -> None:
        self.add(
            Code.DUPLICATE_NAME,
            f"there are two {noun} named `{name.name}`",
            Label(name.span, "the second"),
            Label(first, "the first"),
            remedy="Rename or remove one of them.",
        )

    def in_order(self) -> tuple[Diagnostic, ...]:
        """Errors from the top of the file down. Advice waits until there are none."""
        chosen = [found for found in self._found if found.is_error] or list(self._found)
        return tuple(sorted(chosen, key=lambda found: found.labels[0].span))


class Ignored(Findings):
    """For a spec that is known to be at fault: the passes go on to its end, and nothing is kept."""

    def __init__(self) -> None:
        super().__init__()
        self.errors = 1

    def add(self, code: Code, message: str, *labels: Label, reason: str = "", remedy: str) -> None:
        return None

    def unknown(self, noun: str, name: Name, known: Iterable[str], otherwise: str = "") -> None:
        return None
