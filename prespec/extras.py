"""Features whose libraries are not installed by default."""

from importlib.util import find_spec

from prespec_compiler.diagnostics import Code, refusal


def require(module: str, extra: str) -> None:
    """Refuse to go on without this top-level module, which the extra installs."""
    if find_spec(module) is None:
        message = f"this needs the package `{module}`, which is not installed"
        raise refusal(Code.FILE, message, f"In a clone of prespec, run `pip install '.[{extra}]'`.")
