"""Opens the gRPC channel to a runner. Off loopback it is always encrypted."""

from __future__ import annotations

import os
from urllib.parse import quote

import grpc

from patchgate.servers import AUTHORITIES, Server

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 60_000),
    # Without this, pings stop after two, and a quiet check would never notice a dead server.
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A new client must not inherit another's wait for its next connection attempt.
    ("grpc.use_local_subchannel_pool", 1),
    # A proxy named in the environment would see the token.
    ("grpc.enable_http_proxy", 0),
)


def open_channel(server: Server) -> grpc.Channel:
    if server.address.startswith("unix:"):
        return grpc.insecure_channel(
            "unix:" + quote(os.fsencode(server.address.removeprefix("unix:"))), _OPTIONS
        )
    if server.local and not server.trust:
        return grpc.insecure_channel(server.address, _OPTIONS)
    if not (server := pinned(server)).certificate:
        return grpc.secure_channel(server.address, grpc.ssl_channel_credentials(), _OPTIONS)
    # This one certificate is the runner's identity, by whatever address it is reached.
    options = (*_OPTIONS, ("grpc.ssl_target_name_override", server.name))
    return grpc.secure_channel(
        server.address, grpc.ssl_channel_credentials(server.certificate.encode()), options
    )


def pinned(server: Server) -> Server:
    """With the certificate that its pin names, if it has a pin."""
    if server.certificate or server.trust in ("", AUTHORITIES):
        return server
    from patchgate.pinning import with_certificate

    return with_certificate(server)
