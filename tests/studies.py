"""Build small studies on disk."""

import json

import pytest

import prespec


def csv_text(**columns):
    rows = zip(*columns.values(), strict=True)
    return "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in (columns, *rows))


def write_study(folder, blocks, study="", **files):
    """`blocks` follow the study block; each keyword is the content of KEYWORD.csv."""
    for name, content in files.items():
        (folder / f"{name}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    path = folder / "study.prespec"
    path.write_text(f'prespec 1\nstudy "Test" {{\n{study}\n}}\n{blocks}\n', encoding="utf-8")
    return path


def run(folder, blocks, study="", **files):
    """The results as results.json holds them."""
    outcome = prespec.load(write_study(folder, blocks, study, **files)).run()
    assert outcome.html()
    return json.loads(outcome.results.to_json())


def refusal(folder, blocks, study="", **files):
    with pytest.raises(prespec.PrespecError) as caught:
        run(folder, blocks, study, **files)
    return str(caught.value)


def block(header, *lines):
    return header + " {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
