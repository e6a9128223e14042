import re
from pathlib import Path

from prespec_compiler.diagnostics import Code

ROOT = Path(__file__).parents[1]


def test_every_code_is_described():
    assert re.findall(r"^\| ([EA]\d+) ", (ROOT / "docs/diagnostics.md").read_text(encoding="utf-8"), re.M) == list(Code)
