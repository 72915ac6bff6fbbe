"""Puts the pages behind the login, and answers for whatever goes wrong in them."""

from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from patchgate_runner.faults import Fault
from patchgate_runner.jobs.record import Record, Stopping, UnknownCheck
from patchgate_runner.web.access import Access, LoginNeeded, ask_for_token
from patchgate_runner.web.pages import Pages
from patchgate_runner.web.rendering import render


def site(routes: list[Route], access: Access, record: Record | None) -> Starlette:
    """Without a record, as on a worker, there are only `routes`."""
    if record:
        routes = [
            *routes,
            *Pages(record, access).routes(),
            Route("/login", access.login, methods=["POST"]),
            Route("/logout", access.logout, methods=["POST"]),
        ]
    problems = dict.fromkeys((HTTPException, UnknownCheck, Stopping, Fault), _problem)
    return Starlette(routes=routes, exception_handlers={LoginNeeded: ask_for_token, **problems})


def _problem(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status, message = error.status_code, error.detail
        case UnknownCheck():
            status, message = 404, "Your token has no check with this id. Old checks are removed in time."
        case _:
            status, message = 503, "The runner is stopping, or can't read its data folder. Try again soon."
    if "text/html" in request.headers.get("accept", ""):
        return render("problem.html", status, title=HTTPStatus(status).phrase, message=message)
    return PlainTextResponse(message + "\n", status)
