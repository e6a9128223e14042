"""What Git LFS and git-annex leave in place of a file is never read as data, nor as a file that is yet to come."""

import pytest

from locked import Study

KEY = "SHA256E-s120--" + "ab" * 32 + ".csv"
LFS = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 120\n"
IN_THE_ANNEX = f"../.git/annex/objects/Xk/9f/{KEY}/{KEY}"
POINTERS = {
    "lfs": (lambda path: path.write_text(LFS), "git lfs pull"),
    "lfs with crlf": (lambda path: path.write_text(LFS, newline="\r\n"), "git lfs pull"),
    "unlocked annex": (lambda path: path.write_text(f"/annex/objects/{KEY}\n"), "git annex get"),
    "annex link": (lambda path: path.symlink_to(IN_THE_ANNEX), "git annex get"),
    "annex link as a file": (lambda path: path.write_text(IN_THE_ANNEX), "git annex get"),
}


@pytest.mark.parametrize("kind", POINTERS)
@pytest.mark.parametrize(
    ("source", "file"),
    [
        *((f"late.{suffix}",) * 2 for suffix in ("csv", "csv.gz", "parquet", "xlsx", "dta", "jsonl")),
        ("late", "late/part.csv"),
        ("late/*.parquet", "late/part.parquet"),
    ],
)
def test_a_pointer_is_refused_by_name(tmp_path, kind, source, file):
    study, (write, remedy) = Study.draft(tmp_path), POINTERS[kind]
    study.edit("study.prespec", "late.csv", source)
    (tmp_path / file).parent.mkdir(exist_ok=True)
    write(tmp_path / file)
    for words in ["lock"], ["check", "--data"], ["run"]:
        message = study.refused(*words, code=1)
        assert f"`{file}` is a" in message and remedy in message


def test_a_clone_without_its_data_is_not_accused(tmp_path):
    study = Study.draft(tmp_path).register().finish()
    (tmp_path / "late.csv").write_text(LFS)
    message = study.refused("verify", code=1)
    assert "git lfs pull" in message and "altered" not in message
