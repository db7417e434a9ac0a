"""What every page shares: its templates, its headers, and how it fails."""

import json
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any
from urllib.parse import urlencode

import psycopg
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader
from pydantic_core import to_jsonable_python

from citewell.errors import CitewellError, Unauthorized
from citewell.render import is_link, spans
from citewell_api import problems
from citewell_api.dashboard import assets, sessions, words
from citewell_api.exports.layout import sentence_gap, table_rows

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # A share link is a secret. With `no-referrer`, our own forms would arrive with no origin.
    "Referrer-Policy": "same-origin",
    "X-Robots-Tag": "noindex",
    "Cache-Control": "no-store",
}

templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.tests["link"] = is_link
templates.globals.update(
    own_url=sessions.own_url, spans=spans, sentence_gap=sentence_gap, table_rows=table_rows
)
templates.filters.update(
    number=words.number,
    dollars=words.dollars,
    utc=words.utc,
    pretty=lambda value: json.dumps(value, indent=2, ensure_ascii=False, default=to_jsonable_python),
)


def _here(request: Request, /, **changes: object) -> str:
    """This page's address with some of its query changed."""
    query = {name: value for name, value in {**request.query_params, **changes}.items() if value}
    return f"?{urlencode(query)}"


def show(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    language = words.language_of(request)
    page = templates.get_template(template).render(
        values,
        request=request,
        viewer=request.scope.get("caller"),
        language=language,
        theme=request.cookies.get("citewell_theme", ""),
        static=assets.folder(),
        here=partial(_here, request),
        _=partial(words.translate, language),
        ago=partial(words.ago, language),
        duration=partial(words.duration, language),
    )
    return HTMLResponse(page.encode(errors="replace"), status)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            try:
                response = await handle(request)
            except Unauthorized:
                wanted = request.scope["raw_path"].decode(errors="replace")
                wanted += f"?{request.url.query}" if request.url.query else ""
                response = RedirectResponse(
                    "/sign-in" + ("" if wanted == "/" else f"?{urlencode({'next': wanted})}"), 303
                )
            except (CitewellError, RequestValidationError, psycopg.OperationalError) as error:
                problem = problems.explained(error)
                response = show(
                    request, "error.html", problem.status, status=problem.status, message=problem.message
                )
            response.headers.update(HEADERS)
            return response

        return handle_page


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)
