"""The session cookie, which counts only on requests from the dashboard's own pages."""

from urllib.parse import urlsplit

from fastapi import Request, Response
from starlette.requests import HTTPConnection

from citewell.errors import Forbidden
from citewell.store import sessions
from citewell_api.context import Context, context_of

COOKIE = "citewell_session"


def _admin_key(context: Context) -> str:
    return context.settings.api_key.get_secret_value() if context.settings.api_key else ""


def own_url(request: Request) -> str:
    """The start page's address as the browser knows it, also behind a proxy that adds TLS."""
    secure = request.headers.get("x-forwarded-proto") == "https"
    return str(request.base_url.replace(scheme="https") if secure else request.base_url)


async def check_origin(connection: HTTPConnection) -> None:
    """Raises `Forbidden` if another origin, such as another port of this host, may be behind the request."""
    headers = connection.headers
    site = headers.get("sec-fetch-site")
    if site in ("same-origin", "none"):
        allowed = True
    elif origin := headers.get("origin"):
        # Browsers send no Sec-Fetch-Site over plain HTTP, or for a websocket. A proxy may rewrite Host.
        public = (await context_of(connection)).settings.url or ""
        own = {headers.get("host"), urlsplit(public).netloc} - {""}
        allowed = not site and origin.partition("://")[2] in own
    else:
        # A link from elsewhere may open a page, but no page elsewhere may load one as a part of itself.
        reading = connection.scope.get("method") in ("GET", "HEAD")
        allowed = reading and headers.get("sec-fetch-dest", "document") == "document"
    if not allowed:
        raise Forbidden("This request came from another site.", code="cross_origin")


async def caller_of(connection: HTTPConnection) -> str | None:
    """The owner whose session the cookie is. Raises `Forbidden` for a request from another origin."""
    if not (token := connection.cookies.get(COOKIE)):
        return None
    await check_origin(connection)
    context = await context_of(connection)
    return await context.store.run(sessions.owner_of, token, _admin_key(context))


async def start(context: Context, request: Request, response: Response, owner: str) -> None:
    response.set_cookie(
        COOKIE,
        await context.store.run(sessions.start, owner, _admin_key(context)),
        max_age=int(sessions.SESSION_LIFE.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=own_url(request).startswith("https:"),
    )


async def end(context: Context, request: Request, response: Response) -> None:
    await context.store.run(sessions.end, request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE)
