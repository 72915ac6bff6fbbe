"""Who is asking: a program shows a bearer token, and a browser the cookie that it got for one."""

import re
import secrets
import time
from collections import deque
from contextlib import suppress
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from patchgate.errors import InvalidRequest
from patchgate.servers import Server
from patchgate.tree import digest_of
from patchgate_runner.api.auth import Authenticate, bearer
from patchgate_runner.callers import Caller
from patchgate_runner.web.rendering import render

_SESSION_SECONDS = 7 * 86400
_SESSIONS_PER_NAME = 20
_LONGEST_FORM = 8192
_DESTINATION = re.compile(r"/checks/[0-9a-f]{1,64}")


class LoginNeeded(Exception):
    """The request has no token that may read checks."""


class Access:
    """A cookie goes to every port of a host, so it holds only a session's id, which can't submit a check."""

    def __init__(self, authenticate: Authenticate, port: int, secure: bool) -> None:
        self._authenticate = authenticate
        self._secure = secure
        self._cookie = f"{'__Host-' * secure}patchgate-{port}"
        self._sessions: dict[str, tuple[str, float]] = {}
        self._by_name: dict[str, deque[str]] = {}

    def caller(self, request: Request) -> Caller:
        """The token is looked up each time, so revoking it ends its sessions."""
        token, expires = self._sessions.get(_key(request.cookies.get(self._cookie, "")), ("", 0))
        shown = bearer(request.headers.get("authorization", ""))
        if caller := self._reader(shown or (token if expires > time.time() else "")):
            return caller
        raise LoginNeeded

    async def login(self, request: Request) -> Response:
        if _from_elsewhere(request):
            return PlainTextResponse("Log in with this site's own form.\n", 403)
        body = b""
        async for piece in request.stream():
            if len(body := body + piece) > _LONGEST_FORM:
                return _form("/", "That is too long to be a token.", 413)
        fields = {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}
        token, destination = fields.get("token", ""), fields.get("next", "")
        with suppress(InvalidRequest):  # it is a bare token
            token = Server.from_link(token).token
        if not (caller := self._reader(token)):
            return _form(destination, "That token is wrong, revoked, or a worker's.", 401)

        session = secrets.token_urlsafe(32)
        self._sessions[_key(session)] = (token, time.time() + _SESSION_SECONDS)
        own = self._by_name.setdefault(caller.name, deque())
        own.append(_key(session))
        if len(own) > _SESSIONS_PER_NAME:
            self._sessions.pop(own.popleft(), None)
        response = RedirectResponse(_local(destination), 303)
        # Lax, so that a link from a chat or a CI log opens. No GET changes anything.
        response.set_cookie(
            self._cookie, session, _SESSION_SECONDS, secure=self._secure, httponly=True, samesite="lax"
        )
        return response

    async def logout(self, request: Request) -> Response:
        if _from_elsewhere(request):
            return PlainTextResponse("Log out with this site's own button.\n", 403)
        self._sessions.pop(_key(request.cookies.get(self._cookie, "")), None)
        response = RedirectResponse("/", 303)
        response.delete_cookie(self._cookie, secure=self._secure, httponly=True)
        return response

    def _reader(self, token: str) -> Caller | None:
        caller = self._authenticate(token) if token else None
        return None if caller is None or caller.worker else caller


def ask_for_token(request: Request, _: Exception) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return _form(request.scope["path"], "", 401)
    message = 'The token is missing, wrong, revoked or a worker\'s. Send "Authorization: Bearer TOKEN".\n'
    return PlainTextResponse(message, 401, {"www-authenticate": "Bearer"})


def _form(destination: str, problem: str, status: int) -> Response:
    response = render("login.html", status, next=_local(destination), problem=problem)
    response.headers["www-authenticate"] = "Bearer"
    return response


def _local(destination: str) -> str:
    return destination if _DESTINATION.fullmatch(destination) else "/"


def _from_elsewhere(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")


def _key(session: str) -> str:
    return digest_of(session.encode(errors="replace"))
