"""Which runner to call, with which token, and how to know that it is that runner."""

from __future__ import annotations

import ipaddress
import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from patchgate.errors import InvalidRequest, Unauthenticated
from patchgate.home import login_path, runner_file, token_path

AUTHORITIES = "tls"

_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})")
_LINK = re.compile(
    rf"(?:patchgate\s+login\s+)?patchgate://(\w+)@([^/]+)(?:/([0-9a-f]{{64}}|{AUTHORITIES}))?", re.ASCII
)


@dataclass(frozen=True, slots=True)
class Server:
    address: str
    """HOST:PORT or unix:PATH."""
    token: str = field(default="", repr=False)
    trust: str = ""
    """Its certificate's SHA-256, or AUTHORITIES. If empty: no TLS on loopback, and AUTHORITIES elsewhere."""
    certificate: str = field(default="", repr=False)
    """The pinned certificate, once it has been fetched."""
    name: str = ""
    """A name that the pinned certificate is for."""

    @classmethod
    def from_link(cls, link: str) -> Server:
        if not (match := _LINK.fullmatch(link.strip().strip("'\"`"))):
            # Not quoted, since it may hold a token.
            raise InvalidRequest("That isn't a whole line from `patchgate token create`. Copy it again.")
        host_and_port(match[2])
        return cls(match[2], match[1], match[3] or "")

    @property
    def link(self) -> str:
        return f"patchgate://{self.token}@{self.address}" + (f"/{self.trust}" if self.trust else "")

    @property
    def local(self) -> bool:
        if self.address.startswith("unix:"):
            return True
        host, _ = host_and_port(self.address)
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host.lower() == "localhost"

    def metadata(self, home: Path) -> tuple[tuple[str, str], ...]:
        if self.address.startswith("unix:"):
            return ()
        token = self.token
        # Another port may be a tunnel to someone else's runner, which must not learn the operator's token.
        if (
            not token
            and self.local
            and _own_runner(self.address, home)
            and os.access(token_path(home), os.R_OK)
        ):
            token = token_path(home).read_text(errors="replace")
        if not token:
            return ()
        if not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise Unauthenticated("The token holds a character that no token has. Copy it again.")
        return (("authorization", f"Bearer {token}"),)


def choose_server(named: str | None, token: str | None, home: Path) -> Server | None:
    """None stands for the data folder's own runner."""
    named = named or os.environ.get("PATCHGATE_SERVER")
    if named and "patchgate://" in named:
        server = Server.from_link(named)
        return replace(server, token=token or server.token)
    login = saved_login(home)
    if login and named in (None, "", login.address):
        server = login
    elif named:
        server = Server(named)
        if server.local:
            # A runner that listens on all addresses speaks TLS on loopback too.
            server = replace(server, trust=str(_own_runner(named, home).get("trust", "")))
    else:
        return None
    return replace(server, token=token or os.environ.get("PATCHGATE_TOKEN") or server.token)


def saved_login(home: Path) -> Server | None:
    try:
        return Server(**json.loads(login_path(home).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError):
        raise InvalidRequest(
            f"{login_path(home)} is damaged. Run `patchgate login` or `patchgate logout`."
        ) from None


def save_login(server: Server, home: Path) -> None:
    import tempfile

    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=home, prefix=".login.", delete=False) as file:
        json.dump(asdict(server), file)
    os.replace(file.name, login_path(home))


def host_and_port(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[3]) < 65536:
        raise InvalidRequest(f"The server's address must be HOST:PORT, not {address.rpartition('@')[2]!r}.")
    return match[1] or match[2], int(match[3])


def _own_runner(address: str, home: Path) -> dict[str, object]:
    """What the data folder's runner has announced, if a loopback address has its port."""
    with suppress(OSError, ValueError):
        facts = json.loads(runner_file(home).read_bytes())
        if str(facts.get("listen")).rpartition(":")[2] == address.rpartition(":")[2]:
            return dict(facts)
    return {}
