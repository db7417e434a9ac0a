import asyncio
import logging
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

import psycopg
from fastapi import FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.routing import Route

from citewell.store import documents
from citewell_api import batches, collections, dashboard, health, jobs, keys, metrics, openai, problems, tools
from citewell_api.context import Context
from citewell_api.description import describe
from citewell_api.gate import Gate
from citewell_api.mcp import Endpoint

log = logging.getLogger(__name__)

FEATURES = (health, jobs, keys, batches, collections, tools, openai, metrics, dashboard)
SWEEP_SECONDS = 600


# FastAPI silences this for body models, but not for ours, which are built on first use.
warnings.filterwarnings("ignore", "The 'alias' attribute", UnsupportedFieldAttributeWarning)


async def _every_second(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception:
            log.exception("A background chore failed, and will run again")
        await asyncio.sleep(1)


async def _sweep_uploads(ctx: Context) -> None:
    """Removes the temporary documents of jobs that have expired, or were never submitted."""
    with suppress(psycopg.OperationalError):
        await ctx.store.run(documents.drop_unused)
    await asyncio.sleep(SWEEP_SECONDS)


@asynccontextmanager
async def _lifespan(app: "App") -> AsyncIterator[None]:
    ctx = app.state.ctx
    chores = (
        ctx.hub.listen,
        ctx.hub.poll,
        app.mcp_endpoint.run,
        lambda: asyncio.to_thread(ctx.live.refresh),
        lambda: _sweep_uploads(ctx),
    )
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_every_second(chore)) for chore in chores]
        yield
        for task in tasks:
            task.cancel()


class App(FastAPI):
    def __init__(self, context: Context) -> None:
        super().__init__(
            title="Citewell",
            summary="Research in which every cited sentence opens the passage that supports it.",
            version=version("citewell"),
            lifespan=_lifespan,
            # FastAPI's own pages load their scripts from another host.
            docs_url=None,
            redoc_url=None,
            openapi_url="/v1/openapi.json",
            generate_unique_id_function=lambda route: route.name,
        )
        self.state.ctx = context
        problems.install(self)
        self.add_middleware(Gate)
        self.mcp_endpoint = Endpoint(context)
        self.router.routes.append(Route("/mcp", self.mcp_endpoint))
        for feature in FEATURES:
            self.include_router(feature.router)

    def openapi(self) -> dict[str, Any]:
        return describe(self)
