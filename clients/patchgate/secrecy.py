"""Tells files that hold credentials from the rest, so that they stay on this machine."""

from __future__ import annotations

import re

HEAD_BYTES = 32 << 10
"""How much of a file `is_secret` looks at."""

_NAME = re.compile(
    r"""(?:^|/)(?:
        \.env(?:[._-][^/]*)? | [^/]+\.env | \.envrc | \.dev\.vars
        | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)? | [._]netrc | \.pypirc | \.pgpass | \.git-credentials
        | \.aws/credentials | \.docker/config\.json | \.kube/config | \.?secrets\.(?:toml|json|ya?ml)
        | [^/]+\.(?:p12|pfx|jks|keystore|ppk|tfstate|tfstate\.backup)
    )\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_HARMLESS = re.compile(
    r"(?:^|[._-])(?:example|sample|template|dist|defaults?)(?:[._-]|\Z)|\.(?:py|[cm]?[jt]s|md)\Z",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"^-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----\r?$", re.MULTILINE)
_SERVICE_ACCOUNT = re.compile(rb'"private_key"\s*:\s*"-----BEGIN ')
_REGISTRY_LOGIN = re.compile(rb"(?:_authToken|_auth|_password)\s*=\s*(?!\"?\$)\S")


def is_secret(path: str, content: bytes = b"") -> bool:
    """Whether a file is a store of credentials, by its path (with "/") and the start of its content.

    Source code never is, even if it quotes a key: leaving out a new test could turn a failure into a pass.
    """
    name = path.rpartition("/")[2]
    if _NAME.search(path) and not _HARMLESS.search(name):
        return True
    head = content[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith((b"-----BEGIN ", b"Bag Attributes")) or name.lower().endswith((".pem", ".key")):
        return bool(_PRIVATE_KEY.search(head))
    if name.lower().endswith(".json"):
        return bool(_SERVICE_ACCOUNT.search(head))
    return name == ".npmrc" and bool(_REGISTRY_LOGIN.search(head))
