"""The completion scripts, in the shells themselves."""

import os
import shutil
import subprocess
import sysconfig

import pytest
from click.testing import CliRunner

from prespec.cli import main

# compopt works only while readline completes, so a function shows what it is asked for.
BASH = """
((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)) || exit 77
eval "$(prespec completion bash)"
compopt() { echo "$@"; }
COMP_WORDS=(prespec "$@") COMP_CWORD=$#
$(complete -p prespec | sed 's/.*-F //')
printf '%s\\n' "${COMPREPLY[@]}"
"""
PATHS = ["-o", "default"]


def in_shell(shell, *arguments, folder=None):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        [shell, *arguments], env=os.environ | {"PATH": path}, cwd=folder, capture_output=True, text=True
    )
    if done.returncode == 77:
        pytest.skip("bash is older than 4.4")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("comp", ["compile", "completion"]),
        ("run s.prespec --st", ["--strict"]),
        ("init m", ["mergers"]),
        ("explain e4", ["E401", "E402"]),
        ("schema c", ["certificate"]),
        ("completion z", ["zsh"]),
        ("check a.prespec b", PATHS),
        ("run s.prespec --data unfinished --out ", PATHS),
    ],
)
def test_bash(line, offered):
    assert in_shell("bash", "-c", BASH, "bash", *line.split(" ")).split() == offered


@pytest.mark.parametrize(("line", "offered"), [("explain E4", ["E401", "E402"]), ("check s", ["study.prespec"])])
def test_fish(line, offered, tmp_path):
    (tmp_path / "study.prespec").touch()
    script = f"prespec completion fish | source; complete -C 'prespec {line}'"
    assert in_shell("fish", "--no-config", "-c", script, folder=tmp_path).split() == offered


def test_zsh():
    script = """
    autoload -U compinit; compinit -u -D; eval "$(prespec completion zsh)"
    compadd() { print -l $completions }
    words=(prespec explain E4) CURRENT=3; $_comps[prespec]; true
    """
    assert in_shell("zsh", "-f", "-c", script).split() == ["E401", "E402"]


def test_another_shell_is_wrong_usage():
    done = CliRunner().invoke(main, ["completion", "csh"])
    assert done.exit_code == 2 and "'bash', 'zsh', 'fish'" in done.stderr
