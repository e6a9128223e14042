"""Past each limit in docs/diagnostics.md, the command refuses under a cap on memory and processor time."""

import gzip
import io
import os
import subprocess
import sys
import zipfile

import pytest

from studies import block, csv_text, write_study
from tables.writers import workbook

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

CAPPED = """
import resource, runpy
for kind, cap in (resource.RLIMIT_DATA, 3 * 2**30), (resource.RLIMIT_CPU, 30), (resource.RLIMIT_CORE, 0):
    resource.setrlimit(kind, (cap, cap))
runpy.run_module("prespec", run_name="__main__")
"""
# Each thread reserves memory, so the caps would otherwise depend on the number of cores.
THREADS = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
BOX = "box [0, 1]"


def refusal(command, spec):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, command, spec.name],
        cwd=spec.parent,
        env=os.environ | THREADS,
        capture_output=True,
        text=True,
    )
    shown = done.stdout + done.stderr
    assert done.returncode == 1 and "Traceback" not in shown and len(shown) < 3000, shown[-3000:]
    return shown


def study(folder, lines, lets=(), file="d.csv", **files):
    data = block(f'data d from "{file}"', "frozen x: number")
    return write_study(folder, data + block("cohort c from d", *lets) + block("compare a on c", *lines), **files)


def models(count):
    return [f"forecast f{k} = {k}" for k in range(count)]


def restrictions(count):
    return [f"restrict r{k}: sum(tau) <= {k + 1}" for k in range(count)]


def column(rows):
    return "x\n" + "1\n" * rows


def test_a_spec_larger_than_memory(tmp_path):
    spec = study(tmp_path, ["forecast x", BOX])
    os.truncate(spec, 2**32)
    assert "error[E105]: a spec may have at most 500,000 characters" in refusal("check", spec)


IN_A_SPEC = {
    "brackets": (["forecast f = " + "(" * 200_000 + "x" + ")" * 200_000], "more than 200 levels deep"),
    "operators": (["forecast f = x" + " + x" * 5000], "more than 200 levels deep"),
    "digits": (["forecast f = " + "7" * 400_000], "at most 100 digits"),
    "exponent": (["forecast f = 1e999999999"], "between 1e-300 and 1e300"),
    "parts": (["forecast x", "restrict r: tau" + " + x * tau" * 60 + " <= 1"], "more than 60 parts"),
    "restrictions": (["forecast x", *restrictions(1001)], "1,001 restrictions, and the limit is 1,000"),
}


@pytest.mark.parametrize(("lines", "words"), IN_A_SPEC.values(), ids=IN_A_SPEC)
def test_check_refuses(tmp_path, lines, words):
    assert words in refusal("check", study(tmp_path, [BOX, *lines]))


WITH_DATA = {
    "models": (models(201), column(2), "201 models, and the limit is 200"),
    "subgroups": ([*models(2), "by x"], csv_text(x=range(501)), "501 subgroups, and the limit is 500"),
    "pairs": ([*models(200), "by x"], csv_text(x=range(5)), "119,400 pairs of models"),
    "forecasts": (models(200), column(500_001), "100,000,200 forecasts, and over an exact box the limit is"),
    "units": ([*models(2), *restrictions(1)], column(1_000_001), "with restrictions the limit is 1,000,000"),
    "terms": ([*models(2), *restrictions(41)], column(50_000), "more than 2,000,000 terms"),
    "certificate": ([*models(200), *restrictions(1)], column(500), "20,100,000 effects, and the limit is 20,000,000"),
    "digits": (["forecast x"], "x\n0." + "7" * 1_000_000, "Round it to 100 digits"),
    "exponent": (["forecast x"], "x\n1\n1e-999999999", "too long or too small for exact arithmetic"),
    "denominator": (["forecast f = 1 / x"], csv_text(x=range(1, 50_000)), "denominator of more than 20,000 bits"),
}


@pytest.mark.parametrize(("lines", "content", "words"), WITH_DATA.values(), ids=WITH_DATA)
def test_run_refuses(tmp_path, lines, content, words):
    assert words in refusal("run", study(tmp_path, [BOX, *lines], d=content))


def test_digits_that_double_with_each_let(tmp_path):
    lets = ["let y0 = x", *(f"let y{k + 1} = y{k} * y{k}" for k in range(40))]
    spec = study(tmp_path, [BOX, "forecast y40"], lets, d="x\n0.99999999999999\n")
    assert "has more than 20,000 bits" in refusal("run", spec)


def test_gzip_that_unpacks_to_too_much(tmp_path):
    (tmp_path / "d.csv.gz").write_bytes(gzip.compress(b"x\n") + gzip.compress(b"1\n" * 2**22) * 40)
    shown = refusal("run", study(tmp_path, [BOX, "forecast x"], file="d.csv.gz"))
    assert "error[E105]: `d.csv.gz` unpacks to more than" in shown


def test_a_workbook_that_unpacks_to_too_much(tmp_path):
    with (
        zipfile.ZipFile(io.BytesIO(workbook({"x": [1]}))) as book,
        zipfile.ZipFile(tmp_path / "d.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy,
    ):
        for name in book.namelist():
            with copy.open(name, "w") as part:
                part.write(book.read(name))
                part.writelines([b" " * 2**20] * 257 * name.endswith("sheet1.xml"))
    shown = refusal("run", study(tmp_path, [BOX, "forecast x"], file="d.xlsx"))
    assert "error[E105]: `d.xlsx` unpacks to more than" in shown
