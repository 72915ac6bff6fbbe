"""The TCP addresses that a runner may listen on."""

from __future__ import annotations

import ipaddress
from typing import NamedTuple


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        host, colon, port = text.rpartition(":")
        if not (colon and port.isdecimal() and int(port) < 65536):
            raise ValueError(f"{text!r} isn't HOST:PORT, such as 127.0.0.1:7600")
        # One address, not a name: gRPC calls it a success if any one of a name's addresses is free.
        host = "127.0.0.1" if host == "localhost" else host.removeprefix("[").removesuffix("]")
        try:
            return cls(str(ipaddress.ip_address(host)), int(port))
        except ValueError:
            raise ValueError(
                f"{text!r} needs an IP address, such as 127.0.0.1:{port}, or 0.0.0.0:{port} for all"
            ) from None

    @property
    def loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
