"""Reading a request from ASGI and writing a reply to it."""

import asyncio
import time
from urllib.parse import parse_qsl

import orjson
from starlette.types import Receive, Scope, Send

from tests.world.exchange import Reply, Request


async def read_request(service: str, scope: Scope, receive: Receive) -> Request:
    start, raw, more = time.time(), b"", True
    while more:
        message = await receive()
        raw += message.get("body", b"")
        more = message.get("more_body", False)
    headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
    query = scope["query_string"].decode()
    host, port = scope["server"]
    url = f"http://{host}:{port}{scope['raw_path'].decode()}" + (f"?{query}" if query else "")
    params, body = dict(parse_qsl(query)), {}
    if raw and "json" in headers.get("content-type", ""):
        body = orjson.loads(raw)
    elif service == "search":
        params.update(parse_qsl(raw.decode()))
    return Request(service, url, scope["path"], start, params, headers, body)


class Wire:
    """One reply's way out. It notes the status and the end before the client can see them."""

    def __init__(self, request: Request, send: Send) -> None:
        self.request = request
        self.send = send

    async def start(self, status: int, headers: dict[str, str]) -> None:
        self.request.status = status
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send({"type": "http.response.start", "status": status, "headers": pairs})

    async def write(self, data: bytes) -> None:
        await self.send({"type": "http.response.body", "body": data, "more_body": True})

    async def finish(self, data: bytes = b"") -> None:
        self.request.end = time.time()
        await self.send({"type": "http.response.body", "body": data})

    async def reply(self, reply: Reply) -> None:
        body, content_type = b"" if reply.body is None else reply.body, "text/html; charset=utf-8"
        if isinstance(body, dict | list):
            body, content_type = orjson.dumps(body), "application/json"
        elif isinstance(body, str):
            body = body.encode(errors="surrogatepass")
        headers = {"content-type": content_type, "content-length": str(len(body))}
        await self.start(reply.status, headers | {name.lower(): v for name, v in reply.headers.items()})
        if reply.drip:
            for index in range(len(body) - 1):
                await self.write(body[index : index + 1])
                await asyncio.sleep(reply.drip)
            body = body[-1:]
        await self.finish(body)
