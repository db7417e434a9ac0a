import asyncio
import sys
import threading
from contextlib import asynccontextmanager

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from tests.support import clean_environment
from tests.world import QUESTIONS, Reply

FACT = QUESTIONS["fact"]


@asynccontextmanager
async def over_http(stack, mode="auto", key=None):
    headers = {"Authorization": f"Bearer {key or stack.key}", "Host": "research.example.com"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        mcp.Client(streamable_http_client(f"{stack.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


def over_stdio(env):
    arguments = ["-c", "from citewell_cli.main import main; main()", "mcp"]
    return mcp.Client(
        mcp.StdioServerParameters(command=sys.executable, args=arguments, env=clean_environment(env))
    )


async def call(client, name, progress=None, **arguments):
    result = await client.call_tool(name, arguments, progress_callback=progress)
    assert not result.is_error, result.content
    return result.structured_content


async def refused(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


async def use_every_tool(connection, world):
    async with connection as client:
        started = await call(client, "start_research", topic=FACT.question, depth="quick", language="English")
        done = await call(client, "get_research", task_id=started["task_id"])
        assert (done["ok"], done["status"], done["error"]) == (True, "completed", None)
        assert FACT.answered_in(done["outputs"]["report"])

        numbers = []

        async def progress(number, total, message):
            numbers.append(number)

        ran = await call(
            client,
            "run_deep_research",
            progress,
            topic=FACT.question,
            language="en",
            max_iterations=1,
            user="ann",
        )
        assert ran["ok"]
        assert ran["outputs"]["sources"][0]["url"] in ran["outputs"]["report"]
        assert len(numbers) > 3
        assert numbers == sorted(set(numbers))

        with world.script("search", lambda _: Reply(hang=True)):
            task_id = (await call(client, "start_research", topic="Who mends the quay?"))["task_id"]
            assert (await call(client, "get_research", task_id=task_id, wait_seconds=0.1))["progress"]
            assert (await call(client, "cancel_research", task_id=task_id))["status"] == "cancelled"

        assert (await call(client, "search", query=FACT.question))["results"]
        page = await call(
            client, "fetch", url=world.add_page("/note", "The quay is closed.", content_type="text/plain")
        )
        assert "The quay is closed." in page["content"]

        assert "no such job" in await refused(client, "get_research", task_id="job_0")
        assert "topic" in await refused(client, "start_research", topic=" ")
        assert "ALLOW_NETWORKS" in await refused(client, "fetch", url=world.url)
        assert "topic" in (await call(client, "run_deep_research", topic=" "))["error"]
        return ran["task_id"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_http(stack, world, mode):
    task_id = asyncio.run(use_every_tool(over_http(stack, mode), world))
    assert stack.http.get(f"/v1/jobs/{task_id}").json()["metadata"] == {"user": "ann"}


def test_over_stdio_with_no_server_started(world, tmp_path):
    asyncio.run(use_every_tool(over_stdio(world.env | {"CITEWELL_HOME": tmp_path}), world))


def test_another_key_sees_nothing(stack):
    job_id = stack.http.post("/v1/jobs", json={"topic": FACT.question, "depth": "quick"}).json()["id"]
    key = stack.http.post("/v1/keys", json={"name": "other"}).json()["key"]

    async def attempt():
        async with over_http(stack, key=key) as client:
            for tool in ("get_research", "cancel_research"):
                assert "no such job" in await refused(client, tool, task_id=job_id)
            assert "parent" in await refused(client, "start_research", topic="More", parent=job_id)

    asyncio.run(attempt())
    assert stack.http.get(f"/v1/jobs/{job_id}?wait=60").json()["status"] == "completed"


def test_research_outlasts_an_api_restart(stack, world):
    gate = threading.Event()

    async def run():
        async with (
            over_stdio({"CITEWELL_URL": stack.url, "CITEWELL_API_KEY": stack.key}) as stdio,
            over_http(stack) as http,
        ):
            await http.list_tools()
            task_ids = asyncio.Queue()

            async def progress(number, total, message):
                if number == 0:
                    task_ids.put_nowait(message.removeprefix("Task "))

            def research(client):
                arguments = {"topic": FACT.question, "depth": "quick"}
                return asyncio.create_task(call(client, "run_deep_research", progress, **arguments))

            resumed = research(stdio)
            await task_ids.get()
            broken = research(http)
            task_id = await task_ids.get()
            await asyncio.to_thread(stack.api.restart)
            gate.set()
            assert FACT.answered_in((await resumed)["outputs"]["report"])
            # The protocol cannot resume a call over HTTP, so the call says how to go on.
            assert "get_research" in (await broken)["error"]
            assert FACT.answered_in((await call(http, "get_research", task_id=task_id))["outputs"]["report"])

    with world.script("model", lambda _: Reply(until=gate)):
        asyncio.run(run())
