"""One API process under load, and what each interface adds to a job's time."""

import argparse
import asyncio
import http.client
import json
import resource
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from datetime import datetime

import httpx2
import mcp
import openai
import psutil
from mcp.client.streamable_http import streamable_http_client
from websockets.asyncio.client import connect

from bench.load import Check, show
from citewell.store import events
from tests.support import Stack, no_search
from tests.world import QUESTIONS, WorldProcess

CLIENTS = 8


def p95(seconds):
    return 1000 * sorted(seconds)[int(len(seconds) * 0.95)]


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def within(name, milliseconds, target):
    return Check(name, f"{milliseconds:.1f} ms", f"at most {target} ms", milliseconds <= target)


def requests(stack, key, method, paths, body=None):
    """Each reply and its time, on one connection. httpx would cost as much CPU as the server does."""
    connection = http.client.HTTPConnection(stack.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    replies = []
    for path in paths:
        start = time.perf_counter()
        connection.request(method, path, body and json.dumps(body), headers)
        reply = connection.getresponse()
        data = json.load(reply)
        assert reply.status < 300, data
        replies.append((data, time.perf_counter() - start))
    connection.close()
    return replies


async def watched(stack, key, job_ids, rounds):
    """Seconds from just before each event's transaction to each socket that watches its job."""
    delays = []

    async def receive(socket):
        event = json.loads(await socket.recv())
        delays.append(time.time() - event["data"]["sent"])

    async with AsyncExitStack() as exits:
        sockets = {}
        for job_id in job_ids:
            url = f"{stack.url.replace('http', 'ws')}/v1/jobs/{job_id}/ws?after=1"
            socket = await exits.enter_async_context(connect(url, subprotocols=["bearer", key], proxy=None))
            sockets.setdefault(job_id, []).append(socket)
        process = psutil.Process(stack.api.pid)
        memory, cpu = process.memory_info().rss, cpu_seconds(process)
        for job_id in list(sockets) * rounds:
            sending = stack.store.run(events.emit, job_id, "measured", {"sent": time.time()})
            await asyncio.wait_for(asyncio.gather(sending, *map(receive, sockets[job_id])), 30)
        cpu = cpu_seconds(process) - cpu
    return delays, memory, cpu


def load(count):
    with Stack(no_search(), workers=0) as stack:
        process = psutil.Process(stack.api.pid)
        key = stack.http.post("/v1/keys", json={"name": "bench", "jobs_per_day": 10**6}).json()["key"]

        def submit(times):
            return requests(stack, key, "POST", ["/v1/jobs"] * times, {"topic": "Why do cells age?"})

        submit(5)
        yield Check("Memory after the first jobs", f"{process.memory_info().rss / 2**20:.0f} MB")
        start, cpu = time.perf_counter(), cpu_seconds(process)
        with ThreadPoolExecutor(CLIENTS) as threads:
            ids = [
                job["id"] for part in threads.map(submit, [2 * count // CLIENTS] * CLIENTS) for job, _ in part
            ]
        rate = len(ids) / (time.perf_counter() - start)
        yield Check(f"Submissions a second, {CLIENTS} clients", f"{rate:.0f}", "at least 200", rate >= 200)
        yield Check("API CPU a submission", f"{1000 * (cpu_seconds(process) - cpu) / len(ids):.1f} ms")

        def poll(place):
            return requests(stack, key, "GET", [f"/v1/jobs/{job_id}" for job_id in ids[place::CLIENTS]])

        cpu = cpu_seconds(process)
        with ThreadPoolExecutor(CLIENTS) as threads:
            polls = [seconds for part in threads.map(poll, range(CLIENTS)) for _, seconds in part]
        yield within(f"A poll, {CLIENTS} clients, p95", p95(polls), 20)
        yield Check("API CPU a poll", f"{1000 * (cpu_seconds(process) - cpu) / len(ids):.1f} ms")

        delays, memory, _ = asyncio.run(watched(stack, key, ids[:count], 1))
        yield within(f"Commit to socket, {count:,} on a job each, p95", p95(delays), 100)
        yield Check(f"Memory with {count:,} websockets", f"{memory / 2**20:.0f} MB")
        delays, _, cpu = asyncio.run(watched(stack, key, ids[-1:] * count, 20))
        yield within(f"Commit to socket, {count:,} on one job, p95", p95(delays), 100)
        yield Check("API CPU for each such event", f"{1000 * cpu / 20:.1f} ms")


async def interfaces(stack, repeats):
    """Each way of asking calls `first` when its first reply, chunk or progress message arrives."""
    headers = {"Authorization": f"Bearer {stack.key}"}
    sdk = openai.AsyncOpenAI(base_url=f"{stack.url}/v1", api_key=stack.key)
    rest = httpx2.AsyncClient(base_url=stack.url, headers=headers, timeout=60, trust_env=False)
    command = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-c", "from citewell_cli.main import main; main()", "mcp"],
        env=stack.env | {"CITEWELL_URL": stack.url},
    )

    async def polled(topic, first):
        job = (await rest.post("/v1/jobs", json={"topic": topic, "depth": "quick"})).json()
        await first()
        await rest.get(f"/v1/jobs/{job['id']}?wait=60")
        (await rest.get(f"/v1/jobs/{job['id']}/report")).raise_for_status()

    def chat(stream):
        async def ask(topic, first):
            request = {"model": "citewell-search", "messages": [{"role": "user", "content": topic}]}
            async with sdk.chat.completions.with_streaming_response.create(**request, stream=stream) as reply:
                await first()
                await reply.read()

        return ask

    async def responses(topic, first):
        async for _ in await sdk.responses.create(model="citewell-search", input=topic, stream=True):
            await first()

    def tool(client):
        async def ask(topic, first):
            arguments = {"topic": topic, "depth": "quick"}
            await client.call_tool("run_deep_research", arguments, progress_callback=first)

        return ask

    async def measure(ask, topic):
        firsts = []

        async def first(*_):
            firsts.append(time.perf_counter())

        start = time.perf_counter()
        await ask(topic, first)
        whole = time.perf_counter() - start
        job = stack.http.get("/v1/jobs?limit=1").json()["data"][0]
        assert (job["topic"], job["status"]) == (topic, "completed"), job
        own = datetime.fromisoformat(job["finished_at"]) - datetime.fromisoformat(job["created_at"])
        return firsts[0] - start, whole - own.total_seconds()

    checks = []
    over_http = mcp.Client(streamable_http_client(f"{stack.url}/mcp", http_client=rest))
    async with sdk, rest, over_http, mcp.Client(command) as over_stdio:
        ways = {
            "REST, long poll": polled,
            "Chat, streamed": chat(True),
            "Chat, whole": chat(False),
            "Responses, streamed": responses,
            "MCP over HTTP": tool(over_http),
            "MCP over stdio": tool(over_stdio),
        }
        for way, (name, ask) in enumerate(ways.items()):
            topics = [f"{QUESTIONS['fact'].question} ({way}.{number})" for number in range(repeats + 1)]
            # The first call warms the client's and the server's imports.
            _, *timings = [await measure(ask, topic) for topic in topics]
            first_byte, added = (1000 * statistics.median(column) for column in zip(*timings, strict=True))
            checks += [within(f"{name}: first byte", first_byte, 200), within(f"{name}: added", added, 100)]
    return checks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sockets", type=int, default=1000, help="twice as many jobs are submitted")
    parser.add_argument("--repeats", type=int, default=5, help="jobs through each interface")
    arguments = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, arguments.sockets + 1024), most_files))
    met = show("One API process, no worker", load(arguments.sockets))
    with WorldProcess(pace=0.1) as world, Stack(world.env) as stack:
        checks = asyncio.run(interfaces(stack, arguments.repeats))
    met &= show("Interfaces, medians. Added is the caller's wait less the job's own time", checks)
    sys.exit(not met)


if __name__ == "__main__":
    main()
