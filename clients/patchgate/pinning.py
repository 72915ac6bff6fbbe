"""Fetches the certificate that a pin names, since gRPC can trust a certificate but not a fingerprint."""

import hashlib
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from patchgate.errors import Unauthenticated, Unavailable
from patchgate.servers import Server, host_and_port

_PATIENCE_SECONDS = 20


def with_certificate(server: Server) -> Server:
    with _handshake(server, None) as connection:
        shown = connection.getpeercert(binary_form=True) or b""
    if hashlib.sha256(shown).hexdigest() != server.trust:
        raise Unauthenticated(
            f"{server.address} shows a certificate other than the pinned one, so nothing was sent to it. "
            "If the runner was set up afresh, ask its operator for a new line from `patchgate token create`."
        )
    # Python tells a certificate's names only once it has verified it.
    with _handshake(server, shown) as connection:
        fields: Any = connection.getpeercert()
    names = [name for kind, name in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    name = names[0].replace("*", "any") if names else host_and_port(server.address)[0]
    return replace(server, certificate=ssl.DER_cert_to_PEM_cert(shown), name=name)


@contextmanager
def _handshake(server: Server, trusted: bytes | None) -> Iterator[ssl.SSLSocket]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.set_alpn_protocols(["h2"])
    if trusted:
        context.load_verify_locations(cadata=trusted)
    else:
        context.verify_mode = ssl.CERT_NONE
    try:
        with (
            socket.create_connection(host_and_port(server.address), _PATIENCE_SECONDS) as plain,
            context.wrap_socket(plain) as connection,
        ):
            yield connection
    except OSError as error:
        raise Unavailable(
            f"No runner answers with TLS at {server.address}. Check the address, the firewall, and that "
            f"`patchgate serve` is running there. ({error})"
        ) from None
