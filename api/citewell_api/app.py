import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import psycopg
from fastapi import FastAPI

from citewell.errors import CitewellError
from citewell_api import batches, collections, dashboard, health, jobs, keys, openai, problems, tools
from citewell_api.context import Context
from citewell_api.description import describe
from citewell_api.gate import Gate

log = logging.getLogger(__name__)

FEATURES = (health, jobs, keys, batches, collections, tools, openai, dashboard)


async def _refresh_settings(context: Context) -> None:
    while True:
        try:
            await asyncio.to_thread(context.live.refresh)
        except (psycopg.Error, CitewellError) as error:
            log.warning("The stored settings could not be read: %s", problems.explained(error).message)
        await asyncio.sleep(1)


@asynccontextmanager
async def _lifespan(app: "App") -> AsyncIterator[None]:
    context = app.state.ctx
    async with asyncio.TaskGroup() as group:
        chores = (context.hub.listen(), context.hub.poll(), _refresh_settings(context))
        tasks = [group.create_task(chore) for chore in chores]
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
        for feature in FEATURES:
            self.include_router(feature.router)

    def openapi(self) -> dict[str, Any]:
        return describe(self)
