import re
from typing import Annotated

from fastapi import Form, Request, Response
from fastapi.responses import RedirectResponse

from citewell.store import keys
from citewell.store.sessions import use_link
from citewell_api.context import Ctx, identify
from citewell_api.dashboard import sessions
from citewell_api.dashboard.frame import page_router, show

router = page_router()


def _go(path: str) -> Response:
    """Only to a page of our own: `//host` and `/\\host` are other sites."""
    return RedirectResponse(path if re.fullmatch(r"/\w[!-~]*", path) else "/", 303)


@router.get("/sign-in")
async def sign_in_page(ctx: Ctx, request: Request, token: str = "", next: str = "/") -> Response:
    response = _go(next)
    if await ctx.store.run(use_link, token):
        await sessions.start(ctx, request, response, keys.ADMIN)
    elif not await sessions.caller_of(request):
        return show(request, "sign_in.html", next=next, failure=token and "link")
    return response


@router.post("/sign-in")
async def sign_in(
    ctx: Ctx, request: Request, key: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    await sessions.check_origin(request)
    if not (caller := await identify(ctx, key.strip())):
        return show(request, "sign_in.html", next=next, failure="key")
    response = _go(next)
    await sessions.start(ctx, request, response, caller.owner)
    return response


@router.post("/sign-out")
async def sign_out(ctx: Ctx, request: Request) -> Response:
    await sessions.check_origin(request)
    response = _go("/sign-in")
    await sessions.end(ctx, request, response)
    return response
