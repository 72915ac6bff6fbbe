"""Turns a template and its values into a response. All values are treated as text from a stranger."""

import base64
import hashlib
import time
from pathlib import Path

import click
import jinja2
from markupsafe import Markup
from starlette.responses import HTMLResponse

from patchgate.printable import printable
from patchgate.version import __version__

_TEMPLATES = Path(__file__).with_name("templates")
# Both go inline, so a page is one request and no route has to be open for the login form's sake.
_STYLE, _SCRIPT = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


CONTENT_POLICY = (
    f"default-src 'none'; style-src {_source(_STYLE)}; script-src {_source(_SCRIPT)}; img-src data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def render(template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_environment.get_template(template).render(values), status)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 100:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _visible(value: object) -> object:
    """Escaping stops markup, but not the marks that reorder text or the controls that hide in it."""
    return printable(value) if type(value) is str else value


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATES),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(style=Markup(_STYLE), script=Markup(_SCRIPT), version=__version__)
_environment.filters.update(
    duration=duration,
    utc=lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds)),
    output=lambda text: click.unstyle(text).replace("\r\n", "\n"),
)
