"""Checks the key, and then the body's size and nesting, before any route reads a request.

A request that is still open when its key is revoked is ended.
"""

import json
from contextlib import suppress

import psycopg
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from citewell.errors import CitewellError, Invalid, TooLarge, Unauthorized
from citewell_api import problems
from citewell_api.context import authenticate

MB = 1024 * 1024
MAX_BODY_BYTES = 32 * MB
MAX_UPLOAD_BYTES = 256 * MB
MAX_KEYLESS_BYTES = MB
MAX_NESTING = 64
MAX_VALUES = 1_000_000
KEYED = ("/v1/", "/mcp")


def check_json(body: bytes) -> None:
    too_deep = Invalid(f"The JSON body is nested more than {MAX_NESTING} levels deep.")
    try:
        level = [json.loads(body)]
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}") from None
    values = 0
    for _ in range(MAX_NESTING + 1):
        holders = [
            node.values() if isinstance(node, dict) else node for node in level if type(node) in (dict, list)
        ]
        if not holders:
            return
        if (values := values + sum(map(len, holders))) > MAX_VALUES:
            raise TooLarge(f"A JSON body may hold at most {MAX_VALUES:,} values.")
        level = [child for holder in holders for child in holder]
    raise too_deep


def _limited(connection: HTTPConnection, receive: Receive, limit: int) -> Receive:
    refusal = TooLarge(f"A request may be at most {limit // MB} MB.")
    if int(connection.headers.get("content-length", 0)) > limit:
        raise refusal
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            # FastAPI turns any other exception from a body into a 400.
            raise HTTPException(refusal.status, refusal.message) from refusal
        return message

    return counting


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [body]

    async def replay() -> Message:
        return {"type": "http.request", "body": unread.pop()} if unread else await receive()

    return replay


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        # Some chat clients call from the browser. Credentials are not allowed, so such a page needs a key.
        self._from_any_page = CORSMiddleware(
            self._guarded, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        keyed = scope.get("path", "").startswith(KEYED)
        await (self._from_any_page if keyed else self._guarded)(scope, receive, send)

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            connection = HTTPConnection(scope)
            try:
                receive = await self._admit(connection, receive)
            except ClientDisconnect:
                return
            except (CitewellError, HTTPException, psycopg.OperationalError) as error:
                await (await problems.respond(connection, error))(scope, receive, send)
                return
        caller = scope.get("caller")
        if not caller or caller.admin:
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await self._serve_socket(scope, receive, send)
        else:
            await self._serve_request(scope, receive, send)

    async def _serve_socket(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with scope["app"].state.ctx.hub.until_revoked(scope["caller"].owner):
                await self.app(scope, receive, send)
        except Unauthorized as error:
            # Either side may have closed it already.
            with suppress(RuntimeError, OSError):
                await send({"type": "websocket.close", "code": 1008, "reason": error.message})

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = finished = False

        async def noting(message: Message) -> None:
            nonlocal started, finished
            await send(message)
            started = True
            finished = message["type"] == "http.response.body" and not message.get("more_body")

        try:
            async with scope["app"].state.ctx.hub.until_revoked(scope["caller"].owner):
                await self.app(scope, receive, noting)
        except Unauthorized as error:
            if not started:
                await (await problems.respond(HTTPConnection(scope), error))(scope, receive, send)
            elif not finished:
                await send({"type": "http.response.body"})

    async def _admit(self, connection: HTTPConnection, receive: Receive) -> Receive:
        scope = connection.scope
        if keyed := scope["path"].startswith(KEYED):
            await authenticate(connection)
        if scope["type"] != "http":
            return receive
        media_type = connection.headers.get("content-type", "").partition(";")[0].strip().lower()
        limit = MAX_UPLOAD_BYTES if media_type == "multipart/form-data" else MAX_BODY_BYTES
        receive = _limited(connection, receive, limit if keyed else MAX_KEYLESS_BYTES)
        if not media_type.endswith("json"):
            return receive
        body = await Request(scope, receive).body()
        if body:
            check_json(body)
        return _replaying(body, receive)
