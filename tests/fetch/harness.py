"""Loopback servers, and a way to run one step's handler on real Postgres without a worker process."""

import asyncio
import contextlib
import inspect
import json
import socket
import threading
import time
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from citewell.settings import load_settings
from citewell.store import steps
from citewell.store.db import Store
from citewell_worker.engine.contract import Again, Step
from citewell_worker.fetch import addresses, browser, guard, http, service
from citewell_worker.parsing import Parser

# No test may reach a public address, so one loopback address plays that part.
PUBLIC, ALLOWED, FORBIDDEN = "127.0.0.77", "127.0.0.78", "127.0.0.79"
TEXT = " ".join(f"In year {n} the ferry carried timber, salt and mail across the sound." for n in range(20))


def article(text=TEXT, title="The ferry", extra=""):
    return f"<html><title>{title}</title><body><article><p>{text}</p></article>{extra}</body></html>"


def shell(script):
    return f"<html><head><title>App</title></head><body>Loading...<script>{script}</script></body></html>"


FILL = f"document.body.innerHTML = '<article><p>{TEXT}</p></article>';"


@dataclass
class Reply:
    body: object = b""
    """Bytes, text, JSON, or an iterator of bytes."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


def redirect(url, **headers):
    return Reply(status=302, headers={"Location": url, **headers})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        parts = urlsplit(self.path)
        request = SimpleNamespace(
            method=self.command,
            target=self.path,
            path=parts.path,
            params=dict(parse_qsl(parts.query)),
            headers=self.headers,
            json=json.loads(body) if body else None,
            at=time.monotonic(),
        )
        server = self.server
        server.requests.append(request)
        reply = server.routes.get(request.path, server.routes.get("*", Reply(status=404)))
        reply = reply(request) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        server.closing.wait(reply.delay)
        body = json.dumps(reply.body) if isinstance(reply.body, dict | list) else reply.body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(reply.status)
        self.close_connection = not isinstance(body, bytes)
        length = {"Content-Length": len(body)} if isinstance(body, bytes) else {}
        for name, value in {"Content-Type": "text/html", **length, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [body] if isinstance(body, bytes) else body:
            self.wfile.write(chunk)

    do_POST = do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`routes` maps a path, or `*`, to a reply or to a function of the request."""

    request_queue_size = 128

    def __init__(self, host, tls=None):
        super().__init__((host, 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://{host}:{self.port}"
        self.routes, self.requests, self.connections = {}, [], 0
        self.closing = threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        # The inherited one looks up this machine's name.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def verify_request(self, *arguments):
        self.connections += 1
        return True

    def handle_error(self, *arguments):
        """Clients hang up on purpose."""

    def add(self, path, reply):
        self.routes[path] = reply
        return self.url + path

    def count(self, path):
        return sum(request.path == path for request in self.requests)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Attempt:
    """Grants every permit. Limits are tested with real workers in tests/tools."""

    def __init__(self, bench, step):
        self.bench, self.step, self.store, self.settings = bench, step, bench.store, bench.settings

    @contextlib.asynccontextmanager
    async def permit(self, service, tokens=0):
        yield SimpleNamespace(key=service.keys[0] if service.keys else None)

    async def is_down(self, service):
        return service.name in self.bench.down

    def shared(self, factory):
        if factory not in self.bench.shared:
            self.bench.shared[factory] = factory()
        return self.bench.shared[factory]


class Bench:
    def __init__(self, env):
        self.env = {name: env[name] for name in ("CITEWELL_DATABASE_URL", "CITEWELL_REDIS_URL")}
        self.loop = asyncio.new_event_loop()
        self.wait = self.loop.run_until_complete
        self.shared, self.down, self.servers = {}, set(), []
        self.names, self.looked_up = {}, []
        self.configure()
        self.store = Store(self.settings)

    def configure(self, **values):
        self.settings = load_settings({**self.env, "CITEWELL_ALLOW_NETWORKS": ALLOWED, **values})

    def serve(self, host=PUBLIC, tls=None):
        self.servers.append(Server(host, tls))
        return self.servers[-1]

    async def step(self, handler, owner="alice"):
        """Runs `handler(attempt)` as the engine would, but never again after a failure."""
        step_id = await self.store.run(steps.add, "test", {}, owner=owner, delay_seconds=3600)

        async def enter(state):
            await self.store.run(
                lambda tx: tx.execute("UPDATE steps SET state = %s WHERE id = %s", (state, step_id))
            )

        step = Step(step_id, "test", None, owner, 0, {}, 0)
        while True:
            await enter("running")
            try:
                return await handler(Attempt(self, step))
            except Again as again:
                step = replace(step, input=json.loads(json.dumps(step.input | again.changes)))
                delay = again.delay_seconds
            finally:
                await enter("delayed")
            await asyncio.sleep(delay)

    def reading(self, url, owner="alice", **options):
        return self.step(lambda attempt: service.read(attempt, url, **options), owner)

    def read(self, url, **options):
        return self.wait(self.reading(url, **options))

    def together(self, coroutines):
        async def gather():
            return await asyncio.gather(*coroutines, return_exceptions=True)

        return self.wait(gather())

    def forget(self, keep=()):
        """As if another worker took over."""
        for factory in [factory for factory in self.shared if factory not in keep]:
            made = self.shared.pop(factory)
            close = getattr(made, "aclose", None) or getattr(made, "close", lambda: None)
            if inspect.isawaitable(closing := close()):
                self.wait(closing)


@pytest.fixture(scope="module")
def module_bench(servers):
    env = servers.fresh()
    bench = Bench(env)
    yield bench
    bench.forget()
    bench.store.close()
    bench.loop.close()
    servers.drop(env)


@pytest.fixture
def bench(module_bench, monkeypatch):
    """Names resolve only through `bench.names`, so nothing can leave this machine."""
    bench, real_look_up, is_public = module_bench, socket.getaddrinfo, addresses.is_public

    def look_up(host, port, *arguments, **options):
        host = host.decode() if isinstance(host, bytes) else host
        bench.looked_up.append(host)
        numeric = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        return [
            found for one in bench.names.get(host, [host]) for found in real_look_up(one, port, **numeric)
        ]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(addresses, "_known", {})
    for module in (addresses, http):
        monkeypatch.setattr(
            module, "is_public", lambda found: found == ip_address(PUBLIC) or is_public(found)
        )
    bench.configure()
    yield bench
    bench.forget(keep=(Parser, browser.Pool, guard._Guards))
    while bench.servers:
        bench.servers.pop().close()
    bench.store.call(lambda tx: tx.execute("DELETE FROM cache"))
    for collection in (bench.down, bench.names, bench.looked_up):
        collection.clear()
