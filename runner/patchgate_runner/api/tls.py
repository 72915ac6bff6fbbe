"""The certificate that a runner shows."""

from __future__ import annotations

import datetime
import fcntl
import ipaddress
import ssl
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from patchgate.servers import AUTHORITIES
from patchgate_runner.faults import Fault
from patchgate_runner.storage.folder import publish


class Tls(NamedTuple):
    cert: Path
    key: Path

    def trust(self) -> str:
        """How clients are to know it. An authority's certificate isn't pinned, so that it can be renewed."""
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.cert, self.key, password="")
            leaf = x509.load_pem_x509_certificates(self.cert.read_bytes())[0]
        except (OSError, ValueError) as error:
            raise Fault(
                f"{self.cert} and {self.key} must be a certificate chain and its own key, in PEM, "
                f"with no password ({error})"
            ) from error
        return leaf.fingerprint(hashes.SHA256()).hex() if leaf.issuer == leaf.subject else AUTHORITIES


def own_certificate(home: Path) -> Tls:
    """Made at first need. Clients know it by its fingerprint, so it needs no public name and never expires."""
    tls = Tls(home / "tls" / "cert.pem", home / "tls" / "key.pem")
    tls.cert.parent.mkdir(mode=0o700, exist_ok=True)
    with open(tls.cert.parent / "lock", "a") as lock:  # `token create` may race a starting runner
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (tls.cert.exists() and tls.key.exists()):
            _make(tls)
    return tls


def _make(tls: Tls) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Patchgate")])
    names = [
        x509.DNSName("localhost"),
        *(x509.IPAddress(ipaddress.ip_address(ip)) for ip in ("127.0.0.1", "::1")),
    ]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime.datetime(2020, 1, 1))
        .not_valid_after(datetime.datetime(9999, 12, 31))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    tls.cert.unlink(missing_ok=True)
    publish(
        tls.key,
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode(),
    )
    publish(tls.cert, certificate.public_bytes(pem).decode())
