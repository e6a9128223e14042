"""When a plan was locked: RFC 3161 time stamps. The stamped message is the ASCII digest, as for signatures."""

import base64
import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC
from pathlib import Path
from urllib.parse import urlsplit

from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, VerificationError, refusal

TIMEOUT_SECONDS = 30.0
MOST_BYTES = 100_000
_SHA256 = "2.16.840.1.101.3.4.2.1"
# The DER tags of the response, its token, the token's content, the signed data and its certificates.
_TO_CERTIFICATES = 0x30, 0x30, 0xA0, 0x30, 0xA0
# The start of a response, up to its status, if that is 1. RFC 3161, section 2.4.2.
_GRANTED_WITH_MODS = re.compile(rb"\A((?:\x30(?:[\x00-\x7f]|\x81.|\x82..|\x83...)){2}\x02\x01)\x01", re.DOTALL)
_RETRY = "Check the address, try again later, or name another RFC 3161 authority."


def stamp(digest: str, url: str) -> str:
    """The authority's response, in base64. Whether to trust the authority is left to `stamped_at`."""
    from rfc3161_client import HashAlgorithm, PKIStatus, TimestampRequestBuilder, decode_timestamp_response

    def failure(cause: str, reason: str = "") -> PrespecError:
        return refusal(Code.EVIDENCE, f"the time-stamp authority {cause}", _RETRY, place=url, reason=reason)

    request = TimestampRequestBuilder().data(digest.encode()).hash_algorithm(HashAlgorithm.SHA256).build()
    answer = _post(url, request.as_bytes())
    with _decoding(lambda reason: failure("did not answer with a time stamp that can be read", reason)):
        response = decode_timestamp_response(_for_the_library(answer))
        if response.status != PKIStatus.GRANTED:
            reason = " ".join([f"Its status is {PKIStatus(response.status).name}.", *response.status_string])
            raise failure("did not grant the request", reason[:400])
        imprint = response.tst_info.message_imprint
        if (imprint.hash_algorithm.dotted_string, imprint.message) != (_SHA256, _imprint(digest)):
            raise failure("stamped another digest")
        if response.tst_info.nonce != request.nonce:
            raise failure("answered another request", "The nonce is not the one that was sent.")
        if not response.signed_data.certificates:
            raise failure("left out its certificate", "Without it the time stamp cannot be checked.")
    return base64.b64encode(answer).decode()


def stamped_at(digest: str, token: str, roots: Path) -> str:
    """The time in UTC, to the second, by which an authority under one of the roots had seen the digest."""
    import rfc3161_client
    from cryptography.x509 import load_pem_x509_certificates

    def failure(message: str, remedy: str, reason: str = "") -> VerificationError:
        return VerificationError(Diagnostic(Code.EVIDENCE, message, (), reason, remedy, str(roots)))

    subject = f"the time stamp of lock entry {digest[:12]}"
    restore = "Restore the lock from the copy that was stamped."
    give_roots = "Give a PEM file with the root certificate of the authority, if you trust it."
    try:
        pem = roots.read_bytes()
    except OSError as error:
        raise failure(f"cannot read the roots file `{roots}`: {error.strerror}", give_roots) from None
    with _decoding(lambda _: failure(f"`{roots}` is not a file of PEM certificates", give_roots)):
        verifier = rfc3161_client.VerifierBuilder(roots=load_pem_x509_certificates(pem)).build()
    with _decoding(lambda reason: failure(f"{subject} cannot be read", restore, reason)):
        response = rfc3161_client.decode_timestamp_response(_for_the_library(base64.b64decode(token, validate=True)))
        if response.status != rfc3161_client.PKIStatus.GRANTED:
            raise failure(f"{subject} was not granted", restore)
        imprint = response.tst_info.message_imprint
        if (imprint.hash_algorithm.dotted_string, imprint.message) != (_SHA256, _imprint(digest)):
            raise failure(f"{subject} is for another digest", restore)
        try:
            verifier.verify(response, _imprint(digest))
        except rfc3161_client.VerificationError as error:
            remedy = f"{give_roots} If it is there already, restore the lock from the copy that was stamped."
            raise failure(f"{subject} does not hold under the roots in `{roots}`", remedy, str(error)[:400]) from None
        return response.tst_info.gen_time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _imprint(digest: str) -> bytes:
    return hashlib.sha256(digest.encode()).digest()


def _for_the_library(response: bytes) -> bytes:
    """rfc3161-client takes only the status `granted`. `grantedWithMods` has as good a token, and no status is signed."""
    return _sort_certificates(_GRANTED_WITH_MODS.sub(lambda start: start[1] + b"\0", response))


def _sort_certificates(der: bytes, path: tuple[int, ...] = _TO_CERTIFICATES) -> bytes:
    """rfc3161-client reads certificates only in sorted order, and OpenSSL sends them in chain order, which is not signed."""
    elements, at = [], 0
    while at < len(der):
        size = der[at + 1] if at + 1 < len(der) else 0
        start = at + 2
        if size > 0x80:
            start += size - 0x80
            size = int.from_bytes(der[at + 2 : start])
        body = der[start : start + size]
        elements.append(der[at:start] + (_sort_certificates(body, path[1:]) if path and der[at] == path[0] else body))
        at = start + size
    return b"".join(elements if path else sorted(elements))


@contextmanager
def _decoding(failure: Callable[[str], PrespecError]) -> Iterator[None]:
    """The decoders raise many kinds of error, and a panic in their Rust code is not an Exception."""
    try:
        yield
    except (PrespecError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise failure(str(error)[:400]) from None


def _post(url: str, query: bytes) -> bytes:
    """One request to the URL itself: no proxy and no redirect."""
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    def failure(message: str, remedy: str = _RETRY) -> PrespecError:
        return refusal(Code.EVIDENCE, message, remedy, place=url)

    try:
        parts = urlsplit(url)
        connect = {"http": HTTPConnection, "https": HTTPSConnection}[parts.scheme]
        if not parts.hostname or parts.username is not None:
            raise ValueError(url)
        port = {"http": 80, "https": 443}[parts.scheme] if parts.port is None else parts.port
        connection = connect(parts.hostname, port, timeout=TIMEOUT_SECONDS)
    except (KeyError, ValueError, HTTPException):
        remedy = "Give an address that starts with http:// or https://, with no user name or password."
        raise failure(f"`{url}` is not the address of a time-stamp authority", remedy) from None
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    answer = b""
    try:
        with closing(connection):
            connection.request("POST", target, query, {"Content-Type": "application/timestamp-query"})
            with connection.getresponse() as response:
                if response.status != 200:
                    moved = response.getheader("Location")
                    remedy = f"It points to {moved[:200]}. Give that address if you trust it." if moved else _RETRY
                    raise failure(f"the time-stamp authority answered with HTTP status {response.status}", remedy)
                while piece := response.read1(MOST_BYTES):
                    answer += piece
                    if len(answer) > MOST_BYTES:
                        raise failure(f"the time-stamp authority answered with more than {MOST_BYTES:,} bytes")
                    if time.monotonic() > deadline:
                        raise TimeoutError
    except TimeoutError:
        raise failure(f"the time-stamp authority did not answer in {TIMEOUT_SECONDS:g} seconds") from None
    except (OSError, ValueError, HTTPException) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()[:200]
        raise failure(f"cannot get an answer from the time-stamp authority: {cause}") from None
    return answer
