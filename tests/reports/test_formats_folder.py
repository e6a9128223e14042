"""The formats in a run's folder: written together, kept fresh, verified and bundled."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

import prespec
from prespec.cli import main

ROOT = Path(__file__).parents[2]
RUN, VERIFY = ("run", "castle.prespec", "--out", "out"), ("verify", "castle.prespec", "out")


def cli(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def files():
    return {path.as_posix(): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for name in ("castle.prespec", "castle.csv"):
        shutil.copy(ROOT / "specs/castle" / name, folder)
    prespec.load(folder / "castle.prespec").run().save(folder / "out", ["md", "pdf", "csv", "latex"])
    return folder


@pytest.fixture(autouse=True)
def study(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "study"))


def test_the_command_line_writes_what_the_api_does():
    before = files()
    shutil.rmtree("out")
    assert cli(*RUN, "--format", "md,pdf", "--format", "csv, latex").exit_code == 0
    assert files() == before
    assert prespec.load("castle.prespec").run().markdown().encode() == before["out/report.md"]


def test_an_unknown_format_is_refused(tmp_path):
    assert cli(*RUN, "--format", "md,docx").exit_code == 2
    with pytest.raises(prespec.PrespecError, match="Did you mean `latex`"):
        prespec.load("castle.prespec").run().save(tmp_path / "new", ["latx"])
    assert not (tmp_path / "new").exists()


def test_verify_says_what_it_checked_and_what_it_did_not():
    Path("out/tables/mine.csv").write_text("mine")
    said = cli(*VERIFY).stdout
    assert all(part in said for part in ("report.html", "report.md", "report.pdf", "CSV tables", "LaTeX tables"))
    assert "NOT CHECKED: `tables/mine.csv`" in said


@pytest.mark.parametrize("pattern", ["report.md", "report.pdf", "tables/table-01*.csv", "tables/table-02*.tex"])
def test_an_edited_format_fails_until_it_is_drawn_again(pattern):
    before, (path,) = files(), Path("out").glob(pattern)
    path.write_bytes(path.read_bytes() + b" ")
    done = cli(*VERIFY)
    assert done.exit_code == 3 and "altered" in done.stderr and path.name in done.stderr
    assert "Nothing was checked" in cli("report", "out").stdout
    assert files() == before


def test_a_missing_table_and_an_added_one_both_fail():
    (path,) = Path("out").glob("tables/table-01*.csv")
    copy = shutil.copy(path, "out/tables/table-99-more.csv")
    assert "no such table as `tables/table-99-more.csv`" in cli(*VERIFY).stderr
    path.replace(copy)
    assert f"{path.name} cannot be read" in cli(*VERIFY).stderr


def test_a_run_refreshes_every_format_and_removes_only_its_own_old_tables():
    spec = Path("castle.prespec")
    text = spec.read_text(encoding="utf-8")
    start = text.index("\neffect ")
    name = text[start:].split()[1]
    spec.write_text(
        text + text[start:].replace(f"effect {name} ", "effect second ").replace("claim ", "claim x"), "utf-8"
    )
    assert cli(*RUN).exit_code == 0 and cli(*VERIFY).exit_code == 0
    more = files()
    edited = max(name for name in more if name.endswith(".tex"))
    mine = {edited: b"edited", "out/tables/table-01-mine.csv": b"mine", "out/notes.txt": b"mine"}
    for file, data in mine.items():
        Path(file).write_bytes(data)
    spec.write_text(text, encoding="utf-8")
    assert cli(*RUN).exit_code == 0
    assert len(files()) < len(more) and mine.items() <= files().items()
    for file in mine:
        Path(file).unlink()
    assert cli(*VERIFY).exit_code == 0


def test_a_file_from_elsewhere_is_not_replaced_unasked():
    Path("report.pdf").write_bytes(b"my paper")
    assert "Move it" in cli("run", "castle.prespec", "--out", ".").stderr
    assert Path("report.pdf").read_bytes() == b"my paper"


@pytest.mark.parametrize("name", ["results.json", "certificate.json", "report.html", "out/report.md", "out/report.pdf"])
def test_a_users_file_with_the_name_of_an_output_is_kept(name):
    path = Path(name)
    path.write_text('{"my": "work"}')
    assert "Move it" in cli("run", "castle.prespec", "--out", str(path.parent)).stderr
    assert path.read_text() == '{"my": "work"}'


def test_damaged_output_is_replaced_by_a_new_run():
    before = files()
    for name in ("results.json", "report.html", "report.md"):
        Path("out", name).write_text("damaged")
    assert cli(*RUN, "--format", "md").exit_code == 0 and files() == before


@pytest.mark.parametrize("key", ["prespec", "spec_sha256"])
def test_a_sentence_cannot_pass_for_a_version_or_a_digest(key):
    path = Path("out/results.json")
    results = json.loads(path.read_bytes())
    results["provenance"][key] += ". The plan was registered in 2020"
    path.write_text(json.dumps(results))
    assert cli("report", "out").exit_code == 0
    assert "some other text" in cli(*VERIFY).stderr


def test_a_failure_to_write_one_file_changes_none():
    Path("out/report.md").write_text("old")
    (path,) = Path("out").glob("tables/table-02*.tex")
    path.unlink()
    path.mkdir()
    before = files()
    assert cli("report", "out").exit_code == 1 and files() == before


def test_without_typst_a_pdf_is_refused_before_the_run_and_never_verified(monkeypatch):
    monkeypatch.setitem(sys.modules, "typst", None)
    done = cli(*VERIFY)
    assert done.exit_code == 3 and "report.pdf cannot be checked here" in done.stderr and "[pdf]" in done.stderr
    Path("castle.csv").unlink()
    assert "delete report.pdf" in cli(*RUN).stderr
    assert "[pdf]" in cli("run", "castle.prespec", "--format", "pdf").stderr


def test_a_pdf_from_another_typst_is_not_verified():
    path = Path("out/report.pdf")
    path.write_bytes(path.read_bytes().replace(b"(Typst ", b"(Typst 9"))
    done = cli(*VERIFY)
    assert done.exit_code == 3 and "Typst 9" in done.stderr and "prespec report out" in done.stderr


def test_a_bundle_carries_every_format_and_nothing_else():
    before = files()
    Path("out/tables/mine.csv").write_text("mine")
    assert cli("bundle", "castle.prespec", "out", "--with-certificate").exit_code == 0
    with zipfile.ZipFile("castle-bundle.zip") as archive:
        carried = {f"out/{name[7:]}": archive.read(name) for name in archive.namelist() if name.startswith("report/")}
    assert carried == before


def test_results_of_the_first_release_draw_though_their_methods_have_changed():
    shutil.copytree(ROOT / "tests/formats/1", "old")
    assert cli("report", "old", "--format", "md,pdf,csv,latex").exit_code == 0
    done = cli("verify", "old/study.prespec", "old")
    assert done.exit_code == 3 and "the output is from another version" in done.stderr


def test_a_report_that_another_version_drew_is_drawn_again_and_then_verifies():
    results = json.loads(Path("out/results.json").read_bytes())
    results["provenance"]["prespec"] = "0.1.0"
    Path("out/results.json").write_text(json.dumps(results))
    Path("out/report.html").write_text("as version 0.1.0 drew it")
    done = cli(*VERIFY)
    assert done.exit_code == 3 and "the results hold" in done.stderr
    assert "drawn by another version" in done.stderr and "prespec report out" in done.stderr
    assert cli("report", "out", "--format", "md,pdf,csv,latex").exit_code == 0
    assert cli(*VERIFY).exit_code == 0


@pytest.mark.parametrize("damage", [lambda results: results.pop("study"), lambda results: results["analyses"].clear()])
def test_results_that_make_no_sense_are_not_drawn(damage):
    path = Path(shutil.copytree(ROOT / "tests/formats/1", "old"), "results.json")
    damage(results := json.loads(path.read_bytes()))
    path.write_text(json.dumps(results))
    assert "not a file of results" in cli("report", "old").stderr
    assert "cannot read results.json" in cli("report", "nowhere").stderr
