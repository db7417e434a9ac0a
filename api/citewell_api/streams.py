"""A job's or batch's events as a list, as server-sent events, or on a websocket."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from citewell.errors import Unavailable
from citewell.schemas.common import Event, Listing
from citewell.store import events
from citewell.store.paging import part
from citewell_api.context import KEY_PROTOCOL, Context

KEEP_ALIVE_SECONDS = 15
MAX_SEQ = 2**31 - 1

AfterSeq = Annotated[int, Query(ge=0, le=MAX_SEQ, description="Only events with a higher `seq`.")]
LastEventId = Annotated[int | None, Header(ge=0, le=MAX_SEQ, description="Takes the place of `after`.")]
ALSO_STREAMED: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}
"""For the `responses` of a route that can answer with server-sent events."""


class KeptAlive(StreamingResponse):
    """Sends `filler` whenever `parts` is silent, so that proxies keep the connection, and closes `parts`."""

    def __init__(self, parts: AsyncGenerator[str], media_type: str, filler: str) -> None:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(parts, media_type=media_type, headers=headers)
        self.parts = parts
        self.filler = filler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": more})

        async def relay() -> None:
            async with aclosing(self.parts):
                async for text in self.parts:
                    await write(text)

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        sending = asyncio.create_task(relay())
        listening = asyncio.create_task(self.listen_for_disconnect(receive))
        try:
            while not (
                await asyncio.wait(
                    [sending, listening], timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
            )[0]:
                await write(self.filler)
        finally:
            # Left unfinished, the reply is a broken connection, which clients know to try again.
            with suppress(Unavailable):
                await _stop(sending, listening)
                await write("", more=False)


async def _stop(*tasks: asyncio.Task[None]) -> None:
    """Cancels the tasks and waits for them. Raises what one of them had raised."""
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()


def event_stream(frames: AsyncGenerator[str]) -> Response:
    return KeptAlive(frames, "text/event-stream", ": keep-alive\n\n")


def slow_json(parts: AsyncGenerator[str]) -> Response:
    """JSON may start with white space, which keeps a client with a read time-out waiting."""
    return KeptAlive(parts, "application/json", "\n")


def sse(ctx: Context, stream_id: str, after: int = 0) -> Response:
    async def frames() -> AsyncGenerator[str]:
        with suppress(Unavailable):
            async with aclosing(ctx.follow(stream_id, after)) as followed:
                async for event in followed:
                    yield f"id: {event.seq}\ndata: {event.encoded}\n\n"

    return event_stream(frames())


async def listed_or_streamed(
    ctx: Context, request: Request, stream_id: str, after: int, limit: int
) -> Listing[Event] | Response:
    """The caller has checked who is asking."""
    if "text/event-stream" in request.headers.get("accept", ""):
        return sse(ctx, stream_id, after)
    return part(await ctx.store.run(events.read, stream_id, after, limit + 1), limit, lambda event: event.seq)


async def websocket(ctx: Context, socket: WebSocket, stream_id: str, after: int = 0) -> None:
    """Closes with 1000 when the stream has ended, or 1012 for a restart. The caller has checked who asks."""

    async def relay() -> None:
        code = 1000
        try:
            async with aclosing(ctx.follow(stream_id, after)) as followed:
                async for event in followed:
                    await socket.send_text(event.encoded)
        except Unavailable:
            code = 1012
        await socket.close(code)

    async def listen() -> None:
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass

    await socket.accept(KEY_PROTOCOL if KEY_PROTOCOL in socket.scope.get("subprotocols", []) else None)
    tasks = [asyncio.create_task(relay()), asyncio.create_task(listen())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        with suppress(WebSocketDisconnect):
            await _stop(*tasks)
