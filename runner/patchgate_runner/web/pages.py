"""The routes that show checks. They block, so Starlette runs each on a thread."""

import base64
import re
import threading
from collections.abc import Callable
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from patchgate.checks import Check, Log, Phase
from patchgate.json_form import to_json
from patchgate.printable import printable
from patchgate.results import Verdict
from patchgate_runner.jobs.record import Record
from patchgate_runner.storage.checks import Filter
from patchgate_runner.web.access import Access
from patchgate_runner.web.chart import chart_of
from patchgate_runner.web.evidence import evidence_of
from patchgate_runner.web.rendering import render

_LISTED = 50
_CHARTED = 1000
_LISTENING_SECONDS = 0.2
_VERDICTS = ["pass", "fail", "review", "rejected", "inconclusive", "error"]


class Pages:
    def __init__(self, record: Record, access: Access) -> None:
        self._record = record
        self._access = access

    def routes(self) -> list[Route]:
        return [
            Route("/", self._history),
            Route("/checks/{id}", self._page),
            Route("/checks/{id}/json", self._json),
            Route("/checks/{id}/diff", self._diff),
            Route("/checks/{id}/news", self._news),
        ]

    def _history(self, request: Request) -> Response:
        caller = self._access.caller(request)
        verdict, text = (request.query_params.get(name, "").strip() for name in ("verdict", "q"))
        if verdict and verdict not in _VERDICTS:
            raise HTTPException(400, f"`verdict` must be one of {', '.join(_VERDICTS)}.")
        only = Filter(Verdict(verdict) if verdict else None, text=text)
        before = _number(request, "before")
        checks, older = self._record.page(caller, only, _LISTED, before)

        def link(**changes: object) -> str:
            query = {"verdict": verdict, "q": text} | changes
            return ("/?" + urlencode({name: value for name, value in query.items() if value})).rstrip("?")

        return render(
            "history.html",
            checks=checks,
            older=older,
            chart=chart_of(self._record.page(caller, only, _CHARTED, before)[0]),
            verdicts=_VERDICTS,
            verdict=verdict,
            text=text,
            link=link,
        )

    def _page(self, request: Request) -> Response:
        check = self._check(request)
        return render("check.html", check=check, **(evidence_of(check.result) if check.result else {}))

    def _json(self, request: Request) -> Response:
        return Response(to_json(self._check(request)), media_type="application/json")

    def _diff(self, request: Request) -> Response:
        check = self._check(request)
        if check.result is None:
            raise HTTPException(404, f"This check is {check.state}, so it has no diff.")
        headers = {"content-disposition": f'attachment; filename="{check.id}.diff"'}
        return Response(check.result.diff, headers=headers, media_type="application/octet-stream")

    def _news(self, request: Request) -> Response:
        """Brief calls in place of a stream: each shows its token again, and none holds a thread for long."""
        caller = self._access.caller(request)
        after = _number(request, "after") or 0
        phase, ended, output = "", False, []

        def leave_soon(leave: Callable[[], None]) -> None:
            threading.Timer(_LISTENING_SECONDS, leave).start()

        for sequence, event in self._record.watch(caller, request.path_params["id"], after, True, leave_soon):
            after = sequence
            match event:
                case Phase(name, detail):
                    phase = printable(f"{name}: {detail}" if detail else name, one_line=True)
                case Log(side, step, data):
                    source = printable(f"{step} ({side})", one_line=True)
                    output.append({"source": source, "data": base64.b64encode(data).decode()})
                case Check():
                    ended = True
        return JSONResponse({"after": str(after), "phase": phase, "output": output, "ended": ended})

    def _check(self, request: Request) -> Check:
        return self._record.get(self._access.caller(request), request.path_params["id"])


def _number(request: Request, name: str) -> int | None:
    text = request.query_params.get(name, "")
    if not re.fullmatch(r"[0-9]{0,18}", text):
        raise HTTPException(400, f"`{name}` must be a number that this runner gave out.")
    return int(text) if text else None
