"""Who locked a plan: SSH signatures over an entry's digest, made and checked by ssh-keygen."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from prespec_compiler.diagnostics import Code, Diagnostic, VerificationError, refusal

NAMESPACE = "prespec-lock"
_INSTALL = "Install OpenSSH 8.2 or later, with ssh-keygen on the PATH, and leave room in the temporary folder."


def sign(digest: str, key: Path) -> str:
    """The armoured signature. `key` is a private key, or the public half of one that ssh-agent holds."""
    remedy = "Give an SSH private key that only you can read, and its passphrase. `ssh-keygen -t ed25519` makes one."
    if fault := _unreadable(key):
        raise refusal(Code.EVIDENCE, f"cannot read the key `{key}`: {fault}", remedy, place=str(key))
    try:
        with TemporaryDirectory() as folder:
            # The digest goes in a file, because ssh-keygen asks for a passphrase on the terminal only if that is its input.
            message = Path(folder, "digest")
            message.write_bytes(digest.encode())
            done = _keygen(
                "sign", "-q", "-n", NAMESPACE, "-f", key.absolute(), message, text=None if os.isatty(0) else ""
            )
            if done.returncode == 0:
                return message.with_suffix(".sig").read_text(encoding="ascii")
    except OSError as error:
        raise refusal(Code.EVIDENCE, f"cannot run ssh-keygen: {error.strerror}", _INSTALL, place=str(key)) from None
    raise refusal(Code.EVIDENCE, f"cannot sign with `{key}`", remedy, place=str(key), reason=_complaint(done))


def signers_of(digest: str, signature: str, allowed: Path) -> str:
    """The principals in the allowed-signers file who made the signature, with commas between them."""

    def failure(message: str, remedy: str, reason: str = "") -> VerificationError:
        return VerificationError(Diagnostic(Code.EVIDENCE, message, (), reason, remedy, str(allowed)))

    if fault := _unreadable(allowed):
        raise failure(
            f"cannot read the signers file `{allowed}`: {fault}",
            "Give a file with a line for each signer: a name, a space and the public key.",
        )
    try:
        with TemporaryDirectory() as folder:
            file = Path(folder, "digest.sig")
            file.write_bytes(signature.encode("ascii", "replace"))
            done = _keygen("check-novalidate", "-n", NAMESPACE, "-s", file, text=digest)
            if done.returncode:
                raise failure(
                    f"the signature of lock entry {digest[:12]} does not hold",
                    "Restore the lock from the copy that was signed.",
                    _complaint(done),
                )
            fingerprint = done.stdout.strip().rpartition(" ")[2]
            files = "-f", allowed.absolute(), "-s", file
            done = _keygen("find-principals", *files)
            signers = []
            # Finding a name does not apply its limits, such as `namespaces`. Verifying under that name does.
            for name in done.stdout.splitlines():
                done = _keygen("verify", "-n", NAMESPACE, "-I", name, *files, text=digest)
                if done.returncode == 0:
                    signers.append(name)
    except OSError as error:
        raise failure(f"cannot run ssh-keygen: {error.strerror}", _INSTALL) from None
    if not signers:
        raise failure(
            f"lock entry {digest[:12]} was signed with the key {fingerprint}, which `{allowed}` does not allow",
            "If you trust that key, give it a line in the file: a name, a space and the public key.",
            _complaint(done),
        )
    return ", ".join(signers)


def _unreadable(path: Path) -> str:
    try:
        path.open("rb").close()
    except OSError as error:
        return str(error.strerror)
    return ""


def _keygen(*arguments: str | Path, text: str | None = "") -> subprocess.CompletedProcess[str]:
    """Run `ssh-keygen -Y` on the text, or with None on this process's own input."""
    command = ["ssh-keygen", "-Y", *arguments]
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace", check=False)


def _complaint(done: subprocess.CompletedProcess[str]) -> str:
    # Lines that start with @ are the frame of a banner.
    lines = [line.strip() for line in done.stderr.splitlines() if line.strip() and not line.startswith("@")]
    return f"ssh-keygen says: {' '.join(lines)[:400]}" if lines else f"ssh-keygen ended with status {done.returncode}."
