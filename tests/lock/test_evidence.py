"""Signatures and time stamps, against the real ssh-keygen and OpenSSL."""

import base64
import hashlib
import os
import select
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from prespec.cli import main
from prespec.lock import timestamps
from prespec.lock.signatures import sign, signers_of
from prespec.lock.timestamps import stamp, stamped_at
from prespec_compiler.diagnostics import Code, PrespecError, VerificationError

DIGEST = hashlib.sha256(b"a plan").hexdigest()
OTHER = hashlib.sha256(b"another plan").hexdigest()


@contextmanager
def fails(kind, words):
    with pytest.raises(PrespecError, match=words) as caught:
        yield
    (diagnostic,) = caught.value.diagnostics
    assert type(caught.value) is kind and diagnostic.code == Code.EVIDENCE
    assert diagnostic.place and diagnostic.remedy


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_a_signature_names_its_signer(make_signer, kind):
    signer = make_signer(kind=kind)
    assert signers_of(DIGEST, sign(DIGEST, signer.key), signer.allowed) == signer.name


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("author,lab {}\n", "author, lab"),
        ('# keys\r\nauthor namespaces="git,prespec-lock" {}\r\n', "author"),
        ("*@example.org {}", "*@example.org"),
        ("-author {}\n", "-author"),
    ],
)
def test_forms_of_the_signers_file(signer, line, names):
    signer.allowed.write_bytes(line.format(signer.public).encode())
    assert signers_of(DIGEST, sign(DIGEST, signer.key), signer.allowed) == names


@pytest.mark.parametrize("line", ["", "\0garbage\n", 'author namespaces="git" {}', 'author valid-before="20200101" {}'])
def test_a_key_that_the_file_does_not_allow(signer, line):
    signer.allowed.write_text(line.format(signer.public))
    with fails(VerificationError, "key SHA256:.* does not allow"):
        signers_of(DIGEST, sign(DIGEST, signer.key), signer.allowed)


def test_a_signature_by_someone_else(signer, make_signer):
    with fails(VerificationError, "does not allow"):
        signers_of(DIGEST, sign(DIGEST, make_signer().key), signer.allowed)


def test_a_signature_of_something_else(signer):
    command = ["ssh-keygen", "-Y", "sign", "-n", "git", "-f", signer.key]
    for_git = subprocess.run(command, input=DIGEST, capture_output=True, text=True, check=True).stdout
    for signature in sign(OTHER, signer.key), for_git, sign(DIGEST, signer.key)[:150], "", "garbage \ud800\0":
        with fails(VerificationError, "does not hold"):
            signers_of(DIGEST, signature, signer.allowed)


def test_missing_and_garbage_key_files(signer, tmp_path):
    signature = sign(DIGEST, signer.key)
    for path in tmp_path / "absent", tmp_path:
        with fails(PrespecError, "cannot read the key"):
            sign(DIGEST, path)
        with fails(VerificationError, "cannot read the signers file"):
            signers_of(DIGEST, signature, path)
    signer.key.write_bytes(b"\xff garbage")
    with fails(PrespecError, "(?s)cannot sign.*ssh-keygen says"):
        sign(DIGEST, signer.key)


def test_without_ssh_keygen(signer, tmp_path, monkeypatch):
    signature = sign(DIGEST, signer.key)
    monkeypatch.setenv("PATH", str(tmp_path))
    with fails(PrespecError, "Install OpenSSH"):
        sign(DIGEST, signer.key)
    with fails(VerificationError, "Install OpenSSH"):
        signers_of(DIGEST, signature, signer.allowed)


def test_paths_are_never_options(signer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    key, allowed = Path(shutil.copy(signer.key, "-q $key")), Path(shutil.copy(signer.allowed, "-"))
    assert signers_of(DIGEST, sign(DIGEST, key), allowed) == signer.name


def test_the_passphrase_is_asked_for_on_the_terminal(make_signer):
    pytest.importorskip("termios")
    signer = make_signer(passphrase="open sesame")
    ours, theirs = os.openpty()
    script = (
        "import os, pathlib, sys; from prespec.lock.signatures import sign; out = os.fdopen(os.dup(1), 'w');"
        "os.login_tty(0); print(sign(sys.argv[1], pathlib.Path(sys.argv[2])), file=out, flush=True)"
    )
    command = [sys.executable, "-c", script, DIGEST, signer.key]
    process = subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, text=True)
    try:
        assert select.select([ours], [], [], 30)[0] and b"passphrase" in os.read(ours, 1000)
        os.write(ours, b"open sesame\n")
        assert signers_of(DIGEST, process.communicate(timeout=30)[0], signer.allowed) == signer.name
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize(
    "options",
    [{}, {"intermediate": True}, {"settings": "clock_precision_digits = 3\naccuracy = secs:1\ntsa_name = yes"}],
    ids=["plain", "intermediate", "fractions"],
)
def test_a_time_stamp_gives_its_time(make_authority, options):
    authority = make_authority(**options)
    before = datetime.now(UTC).replace(microsecond=0)
    when = stamped_at(DIGEST, stamp(DIGEST, authority.url), authority.roots)
    assert when.endswith("Z") and before <= datetime.fromisoformat(when) <= datetime.now(UTC)
    assert len(authority.queries) == 1


def test_an_authority_that_sends_its_whole_chain(make_authority):
    authority = make_authority(intermediate=True)
    middle = authority.folder / "middle.pem"
    middle.write_text(middle.read_text() + authority.roots.read_text())
    token = stamp(DIGEST, authority.url)
    assert stamped_at(DIGEST, token, authority.roots)
    with fails(VerificationError, "does not hold under the roots"):
        stamped_at(DIGEST, token, make_authority().roots)


def test_only_the_auditors_roots_count(authority, make_authority):
    token, roots = stamp(DIGEST, authority.url), make_authority().roots
    with fails(VerificationError, "does not hold under the roots"):
        stamped_at(DIGEST, token, roots)
    roots.write_text(roots.read_text() + 2 * authority.roots.read_text())
    assert stamped_at(DIGEST, token, roots) == stamped_at(DIGEST, token, authority.roots)


def test_a_time_stamp_of_something_else(authority):
    with fails(VerificationError, "for another digest"):
        stamped_at(DIGEST, stamp(OTHER, authority.url), authority.roots)


def test_no_changed_byte_moves_the_time_or_escapes_as_another_error(authority, capfd):
    token = stamp(DIGEST, authority.url)
    when, response = stamped_at(DIGEST, token, authority.roots), base64.b64decode(token)
    for at in range(len(response)):
        changed = response[:at] + bytes([response[at] ^ 1]) + response[at + 1 :]
        with suppress(VerificationError):
            assert stamped_at(DIGEST, base64.b64encode(changed).decode(), authority.roots) == when
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("token", ["", "not base64", "é", "Z2FyYmFnZQ==", "MAUwAwIBAA=="])
def test_garbage_tokens(authority, token):
    with fails(VerificationError, "cannot be read"):
        stamped_at(DIGEST, token, authority.roots)


def test_missing_and_garbage_roots(authority, tmp_path):
    token, roots = stamp(DIGEST, authority.url), tmp_path / "roots.pem"
    with fails(VerificationError, "cannot read the roots file"):
        stamped_at(DIGEST, token, roots)
    for content in b"", b"\xff garbage", authority.roots.read_bytes().replace(b"MII", b"AAA"):
        roots.write_bytes(content)
        with fails(VerificationError, "not a file of PEM certificates"):
            stamped_at(DIGEST, token, roots)


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (503, b"", "HTTP status 503"),
        (307, b"", "It points to .*/moved"),
        (200, b"", "can be read"),
        (200, b"<html>Welcome</html>", "can be read"),
        pytest.param(200, bytes(timestamps.MOST_BYTES + 1), "more than 100,000 bytes", id="long"),
    ],
)
def test_an_authority_that_answers_badly(authority, status, body, words):
    authority.answer = lambda _: (status, body)
    with fails(PrespecError, words):
        stamp(DIGEST, authority.url)
    assert len(authority.queries) == 1


def test_a_time_stamp_that_is_granted_with_modifications(authority):
    granted, with_modifications = bytes.fromhex("3003020100"), bytes.fromhex("3003020101")
    authority.answer = lambda query: (200, authority.reply(query).replace(granted, with_modifications, 1))
    token = stamp(DIGEST, authority.url)
    (authority.folder / "stored.tsr").write_bytes(base64.b64decode(token))
    assert b"Granted with modifications" in authority.openssl("ts -reply -config openssl.cnf -in stored.tsr -text")
    assert stamped_at(DIGEST, token, authority.roots)


def test_an_authority_that_rejects_the_request(make_authority):
    authority = make_authority(settings="digests = sha512")
    with fails(PrespecError, "REJECTION. Message digest algorithm is not supported"):
        stamp(DIGEST, authority.url)
    with fails(VerificationError, "was not granted"):
        stamped_at(DIGEST, base64.b64encode(authority.reply(authority.queries[0])).decode(), authority.roots)


@pytest.mark.parametrize(("earlier", "words"), [(DIGEST, "nonce"), (OTHER, "stamped another digest")])
def test_an_old_answer_is_refused(authority, earlier, words):
    response = base64.b64decode(stamp(earlier, authority.url))
    authority.answer = lambda _: (200, response)
    with fails(PrespecError, words):
        stamp(DIGEST, authority.url)


def test_an_answer_without_a_certificate(authority):
    # The query ends with the flag that asks for the certificate.
    authority.answer = lambda query: (200, authority.reply(query[:-1] + b"\0"))
    with fails(PrespecError, "left out its certificate"):
        stamp(DIGEST, authority.url)


@pytest.mark.parametrize("pause", [0.02, 0.5], ids=["trickle", "silence"])
def test_a_slow_authority(authority, monkeypatch, pause):
    def slowly():
        for _ in range(round(1 / pause)):
            time.sleep(pause)
            yield b"0"

    monkeypatch.setattr(timestamps, "TIMEOUT_SECONDS", 0.2)
    authority.answer = lambda _: (200, slowly())
    with fails(PrespecError, "did not answer in 0.2 seconds"):
        stamp(DIGEST, authority.url)


def test_an_authority_that_is_down():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with fails(PrespecError, "cannot get an answer"):
            stamp(DIGEST, f"http://127.0.0.1:{unheard.getsockname()[1]}")


@pytest.mark.parametrize("form", ["{}", "ftp://{}", "file://{}", "http://user:word@{}", "http://[{}", "http:/{}"])
def test_only_http_addresses_are_used(authority, form):
    with fails(PrespecError, "is not the address"):
        stamp(DIGEST, form.format(authority.url.removeprefix("http://")))
    assert authority.queries == []


def test_the_libraries_load_only_when_used():
    script = "import sys, prespec.lock.timestamps; print({'rfc3161_client', 'cryptography'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_documented_check_needs_no_prespec(signer, make_authority, tmp_path):
    authority = make_authority(intermediate=True)
    page = (Path(__file__).parents[2] / "docs/evidence.md").read_text(encoding="utf-8")
    script = page.rpartition("```sh\n")[2].partition("```")[0]
    shutil.copy(signer.allowed, tmp_path / "allowed_signers")
    shutil.copy(authority.roots, tmp_path / "roots.pem")
    (tmp_path / "digest.sig").write_text(sign(DIGEST, signer.key))
    env = os.environ | {"DIGEST": DIGEST, "TOKEN": stamp(DIGEST, authority.url)}
    out = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=env, text=True)
    assert 'Good "prespec-lock" signature' in out and "Verification: OK" in out and "Time stamp:" in out


def test_from_lock_to_verify(signer, authority, make_signer, make_authority, tmp_path):
    def prespec(*arguments, exits=0):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == exits, done.output
        return done.output

    prespec("init", "mergers", tmp_path / "m")
    spec, report = tmp_path / "m/mergers.prespec", tmp_path / "m/mergers-report"
    lock = "lock", spec, "--sign", signer.key, "--timestamp", authority.url
    authority.answer = lambda _: (503, b"")
    assert "E607" in prespec(*lock, exits=1) and not spec.with_suffix(".lock").exists()
    del authority.answer
    prespec(*lock)
    prespec("run", spec)
    said = prespec("verify", spec, report, "--signers", signer.allowed, "--roots", authority.roots)
    assert f"signed by {signer.name}" in said and "existed at" in said and "NOT CHECKED: the" not in said
    assert prespec("verify", spec, report).count("NOT CHECKED: the") == 2
    assert "does not allow" in prespec("verify", spec, report, "--signers", make_signer().allowed, exits=3)
    assert "does not hold" in prespec("verify", spec, report, "--roots", make_authority().roots, exits=3)
    assert len(authority.queries) == 2
