"""The world in a background thread."""

import asyncio
import ipaddress
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import uvicorn

from tests.world import model
from tests.world.app import App, Handler
from tests.world.corpus import Document, default_corpus
from tests.world.exchange import Options, Reply, Request
from tests.world.pages import HOSTS
from tests.world.search import Index


class Observed(ABC):
    """What a world offers wherever it runs."""

    url: str

    @property
    def env(self) -> dict[str, str]:
        """The settings that point Citewell at this world."""
        networks = ipaddress.collapse_addresses(map(ipaddress.IPv4Network, HOSTS))
        return {
            "SEARXNG_URL": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "sk-world-0123456789abcdef",
            "CITEWELL_MODEL": model.NAME,
            "CITEWELL_ALLOW_NETWORKS": ",".join(map(str, networks)),
        }

    @abstractmethod
    def ledger(self, service: str | None = None) -> list[Request]:
        """Requests in order of arrival, unfinished ones too."""

    def wait_for(self, wanted: Callable[[Request], object], timeout: float = 10) -> Request:
        deadline = time.monotonic() + timeout
        while (found := next(filter(wanted, self.ledger()), None)) is None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"No such request reached the world in {timeout} s")
            time.sleep(0.02)
        return found


def _listen_on_hosts(attempts: int = 10) -> list[socket.socket]:
    """One port that is free on every page host."""
    try:
        with ExitStack() as stack:
            first = stack.enter_context(socket.create_server((HOSTS[0], 0)))
            port = first.getsockname()[1]
            rest = [stack.enter_context(socket.create_server((host, port))) for host in HOSTS[1:]]
            stack.pop_all()
            return [first, *rest]
    except OSError:
        if attempts == 1:
            raise
        return _listen_on_hosts(attempts - 1)


class World(Observed):
    """Search, pages and a model on loopback. The keyword arguments are the fields of `Options`."""

    def __init__(self, corpus: list[Document] | None = None, pace: float = 0.0, **options: Any) -> None:
        self.corpus = default_corpus() if corpus is None else corpus
        self._options = {"pace": pace, **options}
        self._findable: dict[str, Document] = {}

    def __enter__(self) -> Self:
        options = Options(**self._options)
        sockets = [socket.create_server(("127.0.0.1", 0)), *_listen_on_hosts()]
        self.url = f"http://127.0.0.1:{sockets[0].getsockname()[1]}"
        self._app = App(self.corpus, sockets[1].getsockname()[1], options)
        config = uvicorn.Config(
            self._app, lifespan="off", ws="none", log_config=None, access_log=False, timeout_keep_alive=120
        )
        self._server = uvicorn.Server(config)
        self._started = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[sockets], name="world", daemon=True)
        self._thread.start()
        if not self._started.wait(30):
            raise TimeoutError("The world did not start")
        return self

    def _run(self, sockets: list[socket.socket]) -> None:
        async def serve() -> None:
            self._loop = asyncio.get_running_loop()
            self._started.set()
            await self._server.serve(sockets)

        with asyncio.Runner(loop_factory=self._server.config.get_loop_factory()) as runner:
            runner.run(serve())

    def __exit__(self, *_: object) -> None:
        def stop() -> None:
            self._server.should_exit = True
            # A hanging reply would hold a graceful stop for ever.
            for listener in getattr(self._server, "servers", []):
                listener.close()
            for connection in list(self._server.server_state.connections):
                connection.transport.abort()

        self._loop.call_soon_threadsafe(stop)
        self._thread.join(10)

    def ledger(self, service: str | None = None) -> list[Request]:
        return [entry for entry in self._app.ledger[:] if service in (None, entry.service)]

    def clear(self) -> None:
        self._app.ledger.clear()

    def configure(self, **options: Any) -> None:
        self._app.configure(**options)

    def reset(self) -> None:
        """Back to the start, for a world that many tests share."""
        self.clear()
        self.configure(**vars(Options(**self._options)))
        self._app.pages.added.clear()
        self._app.searches.admitted.clear()
        self._app.model.minute.admitted.clear()
        if self._findable:
            self._findable.clear()
            self._app.index = Index(self._app.pages.documents)

    def url_of(self, document_id: str) -> str:
        return self._app.pages.urls[document_id]

    def kind_of(self, document_id: str) -> str:
        return self._app.pages.kind(self._app.pages.documents[self.url_of(document_id)])

    def add_page(
        self,
        path: str,
        body: bytes | str,
        content_type: str = "text/html; charset=utf-8",
        *,
        status: int = 200,
        headers: dict[str, str] | None = None,
        host: int = 0,
        title: str | None = None,
    ) -> str:
        """Serve the body as it is and return its URL. Search finds a page that has a title."""
        pages = self._app.pages
        url = pages.address(host, "/" + path.removeprefix("/"))
        pages.added[url] = Reply(status, body, {"content-type": content_type} | (headers or {}))
        if title:
            self._findable[url] = Document(path, title, body if isinstance(body, str) else title)
            self._app.index = Index(pages.documents | self._findable)
        return url

    @contextmanager
    def script(self, service: str, handler: Handler) -> Iterator[None]:
        """Let the handler answer first. It runs on the world's loop, so it must not block."""
        known = len(self._app.errors)
        self._app.scripts[service].append(handler)
        try:
            yield
        finally:
            self._app.scripts[service].remove(handler)
        if errors := self._app.errors[known:]:
            raise errors[0]
