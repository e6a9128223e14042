"""Real SSH keys, and a real OpenSSL time-stamp authority on loopback."""

import shutil
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

CONFIG = """
[req]
distinguished_name = name
[name]
[issuer]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[stamper]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = authority
[authority]
serial = serial
signer_cert = stamper.pem
signer_key = stamper.key
signer_digest = sha256
default_policy = 1.2.3.4.1
ess_cert_id_alg = sha256
digests = sha256
"""


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")


class Authority:
    """Serves `openssl ts -reply` at `url`, under the root in `roots`. Replace `answer` to make it misbehave."""

    def __init__(self, folder, settings="", intermediate=False):
        self.folder, self.roots, self.queries = folder, folder / "root.pem", []
        (folder / "openssl.cnf").write_text(CONFIG + settings + ("\ncerts = middle.pem\n" if intermediate else ""))
        self.certify("root", "issuer")
        if intermediate:
            self.certify("middle", "issuer", by="root")
        self.certify("stamper", "stamper", by="middle" if intermediate else "root")
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                authority.queries.append(self.rfile.read(int(self.headers["Content-Length"])))
                status, body = authority.answer(authority.queries[-1])
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Type", "application/timestamp-reply")
                    if 300 <= status < 400:
                        self.send_header("Location", f"{authority.url}/moved")
                    self.end_headers()
                    for piece in [body] if isinstance(body, bytes) else body:
                        self.wfile.write(piece)

            def log_message(self, *_):
                pass

        self.server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/stamp"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def openssl(self, words):
        return subprocess.run(["openssl", *words.split()], cwd=self.folder, capture_output=True, check=True).stdout

    def certify(self, name, kind, by=None):
        self.openssl(
            "req -config openssl.cnf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -extensions {kind} -keyout {name}.key -out {name}.pem "
            + (f"-CA {by}.pem -CAkey {by}.key" if by else "")
        )

    def reply(self, query):
        (self.folder / "query.tsq").write_bytes(query)
        return self.openssl("ts -reply -config openssl.cnf -queryfile query.tsq")

    def answer(self, query):
        return 200, self.reply(query)

    def close(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def make_authority(tmp_path_factory):
    need("openssl")
    with ExitStack() as stack:

        def make(**options):
            authority = Authority(tmp_path_factory.mktemp("authority"), **options)
            stack.callback(authority.close)
            return authority

        yield make


@pytest.fixture
def authority(make_authority):
    return make_authority()


@pytest.fixture
def make_signer(tmp_path_factory, monkeypatch):
    need("ssh-keygen")
    for variable in "SSH_AUTH_SOCK", "SSH_ASKPASS_REQUIRE":
        monkeypatch.delenv(variable, raising=False)

    def make(name="author@example.org", kind="ed25519", passphrase=""):
        folder = tmp_path_factory.mktemp("signer")
        key, allowed = folder / "key", folder / "allowed_signers"
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", key], check=True)
        public = key.with_suffix(".pub").read_text().strip()
        allowed.write_text(f"{name} {public}\n")
        return SimpleNamespace(key=key, allowed=allowed, name=name, public=public)

    return make


@pytest.fixture
def signer(make_signer):
    """A private `key`, and an `allowed` signers file that lists it under `name`."""
    return make_signer()
