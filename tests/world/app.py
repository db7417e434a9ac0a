"""The world as one ASGI application: it notes each request, asks the scripts, then the service."""

import asyncio
import inspect
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import replace

from starlette.types import Receive, Scope, Send

from tests.world import model, search
from tests.world.corpus import Document
from tests.world.exchange import SERVICES, Options, Reply, Request
from tests.world.limits import Window
from tests.world.pages import HOSTS, Pages
from tests.world.wire import Wire, read_request

Handler = Callable[[Request], Reply | Awaitable[Reply | None] | None]
ROUTES = {"/search": "search", "/v1/chat/completions": "model", "/v1/embeddings": "embeddings"}


class App:
    def __init__(self, corpus: list[Document], page_port: int, options: Options) -> None:
        self.options = options
        self.pages = Pages(corpus, page_port, options)
        self.index = search.Index(self.pages.documents)
        self.model = model.Model(options)
        self.searches = Window(1)
        self.ledger: list[Request] = []
        self.scripts: dict[str, list[Handler]] = {service: [] for service in SERVICES}
        self.errors: list[Exception] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["server"][0] in HOSTS:
            service = "robots" if scope["path"] == "/robots.txt" else "page"
        else:
            service = ROUTES.get(scope["path"], "")
        request = await read_request(service, scope, receive)
        wire = Wire(request, send)
        if not service:
            await wire.reply(self._control(request))
            return
        if service == "page" and (document := self.pages.documents.get(self.pages.address_of(request))):
            request.document = document.id
        self.ledger.append(request)
        work = asyncio.create_task(self._serve(request, wire))
        # With the body read, the next message can only say that the connection is over.
        gone = asyncio.ensure_future(receive())
        await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
        if request.end is None:
            request.end, request.hung_up = time.time(), not work.done()
        work.cancel()
        gone.cancel()

    async def _serve(self, request: Request, wire: Wire) -> None:
        try:
            await self._answer(request, wire)
        except Exception as error:
            traceback.print_exc()
            self.errors.append(error)
            await wire.reply(Reply(500, {"error": {"message": f"The test world failed: {error!r}"}}))

    async def _answer(self, request: Request, wire: Wire) -> None:
        reply = await self._scripted(request)
        await _wait(reply)
        if reply.status == 200 and reply.body is None:
            if request.service == "model":
                await self.model.complete(request, reply, wire)
                return
            normal = await self._normal(request)
            await _wait(normal)
            reply = replace(normal, headers=normal.headers | reply.headers, drip=reply.drip)
        await wire.reply(reply)

    async def _scripted(self, request: Request) -> Reply:
        for handler in self.scripts[request.service][::-1]:
            reply = handler(request)
            if inspect.isawaitable(reply):
                reply = await reply
            if reply is not None:
                return reply
        return Reply()

    async def _normal(self, request: Request) -> Reply:
        pace = self.options.pace
        if request.service == "embeddings":
            return replace(model.embeddings(request), delay=model.EMBEDDING_SECONDS * pace)
        if request.service == "search":
            if refusal := self.searches.refusal(self.options.search_rps):
                return refusal
            found = self.index.search(request.query, int(request.params.get("pageno", 1)))
            return Reply(body=found, delay=search.SECONDS * pace)
        return replace(self.pages.reply(request), delay=self.pages.seconds(request) * pace)

    def _control(self, request: Request) -> Reply:
        match request.path:
            case "/v1/models":
                card = {"id": model.NAME, "object": "model", "created": 0, "owned_by": "world"}
                return Reply(body={"object": "list", "data": [card]})
            case "/world/ledger":
                service = request.params.get("service")
                return Reply(body=[entry for entry in self.ledger if service in (None, entry.service)])
            case "/world/clear":
                self.ledger.clear()
            case "/world/configure":
                self.configure(**request.body)
            case "/world/document":
                url = self.pages.urls[request.params["id"]]
                return Reply(body={"url": url, "kind": self.pages.kind(self.pages.documents[url])})
            case _:
                return Reply(404, {"error": {"message": "Not found"}})
        return Reply(body={})

    def configure(self, **changes: object) -> None:
        vars(self.options).update(vars(replace(self.options, **changes)))


async def _wait(reply: Reply) -> None:
    if reply.delay:
        await asyncio.sleep(reply.delay)
    while reply.until and not reply.until.is_set():
        await asyncio.sleep(0.01)
    if reply.hang:
        await asyncio.Event().wait()
