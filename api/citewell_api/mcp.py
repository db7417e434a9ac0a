"""MCP over HTTP. The SDK is loaded at the first request, since most servers never get one."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from importlib import import_module
from typing import Any, TypeVar

import psycopg
from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from citewell.schemas.common import Event
from citewell.schemas.jobs import Job
from citewell.schemas.options import JobRequest
from citewell.schemas.report import Report
from citewell.schemas.tools import FetchInput, FetchOutput, SearchInput, SearchOutput
from citewell.store import jobs, results
from citewell.store.db import Tx
from citewell_api import problems
from citewell_api.context import Context
from citewell_api.tools import service

T = TypeVar("T")


class _Direct:
    """The tools' backend, for one caller, with no HTTP between."""

    def __init__(self, ctx: Context, owner: str) -> None:
        self.ctx = ctx
        self.owner = owner

    async def submit(self, topic: str, **options: Any) -> Job:
        try:
            request = JobRequest(topic=topic, **options)
        except ValidationError as error:
            raise problems.invalid(error.errors()) from None
        return await self._stored(jobs.submit, request)

    async def job(self, job_id: str) -> Job:
        return await self._stored(jobs.get, job_id)

    async def cancel(self, job_id: str) -> Job:
        return await self._stored(jobs.cancel, job_id)

    async def report(self, job_id: str) -> Report:
        return await self._stored(results.report, job_id)

    def watch(self, job_id: str) -> AsyncGenerator[Event]:
        """The tools have already asked for the job, as its owner."""
        return self.ctx.follow(job_id)

    async def search(self, query: str, **options: Any) -> SearchOutput:
        return await service.search(self.ctx, self.owner, SearchInput(query=query, **options))

    async def fetch(self, url: str, **options: Any) -> FetchOutput:
        return await service.fetch(self.ctx, self.owner, FetchInput(url=url, **options))

    async def _stored(self, function: Callable[[Tx, str, Any], T], argument: Any) -> T:
        try:
            return await self.ctx.store.run(function, self.owner, argument)
        except psycopg.OperationalError as error:
            raise problems.explained(error) from None


class Endpoint:
    """Sits behind the gate, which has checked the key."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._wanted = asyncio.Event()
        self._ready = asyncio.Event()
        self._handle: ASGIApp

    async def run(self) -> None:
        await self._wanted.wait()
        await asyncio.to_thread(import_module, "citewell.mcp_tools")
        from mcp.server.transport_security import TransportSecuritySettings

        from citewell.mcp_tools import build

        server = build(lambda request: _Direct(self.ctx, request.scope["caller"].owner))
        # With no sessions any server can take any request. A rebinding page has no key, so any host is safe.
        security = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(stateless_http=True, transport_security=security)
        self._handle = server.session_manager.handle_request
        async with server.session_manager.run():
            self._ready.set()
            await asyncio.Future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._wanted.set()
        await self._ready.wait()
        await self._handle(scope, receive, send)
