"""Checks the key, and then the body's size and nesting, before any route reads a request."""

import json
from contextlib import suppress

import psycopg
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from citewell.errors import CitewellError, Invalid, TooLarge, Unauthorized
from citewell_api import problems
from citewell_api.context import authenticate

MB = 1024 * 1024
MAX_BODY_BYTES = 32 * MB
MAX_UPLOAD_BYTES = 256 * MB
MAX_NESTING = 64
KEYED = ("/v1/", "/mcp")


def _check_json(body: bytes) -> None:
    too_deep = Invalid(f"The JSON body is nested more than {MAX_NESTING} levels deep.")
    try:
        level = [json.loads(body)]
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}") from None
    for _ in range(MAX_NESTING + 1):
        holders = [
            node.values() if isinstance(node, dict) else node for node in level if type(node) in (dict, list)
        ]
        if not holders:
            return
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            connection = HTTPConnection(scope)
            try:
                receive = await self._admit(connection, receive)
            except ClientDisconnect:
                return
            except (CitewellError, HTTPException, psycopg.OperationalError) as error:
                await (await problems.respond(connection, error))(scope, receive, send)
                return
        await self.app(scope, receive, send)

    async def _admit(self, connection: HTTPConnection, receive: Receive) -> Receive:
        scope = connection.scope
        if scope["path"].startswith(KEYED):
            await authenticate(connection)
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return receive
        media_type = connection.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type == "multipart/form-data":
            with suppress(Unauthorized):
                await authenticate(connection)
                return _limited(connection, receive, MAX_UPLOAD_BYTES)
        receive = _limited(connection, receive, MAX_BODY_BYTES)
        if not media_type.endswith("json"):
            return receive
        body = await Request(scope, receive).body()
        if body:
            _check_json(body)
        return _replaying(body, receive)
