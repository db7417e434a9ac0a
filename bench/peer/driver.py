"""Runs in the peer's own environment: `driver.py TASK.json RESULT.json`."""

import asyncio
import ipaddress
import json
import sys
import time
from pathlib import Path
from typing import Any

refused: list[str] = []


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def keep_to_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook that stops any look-up of, or connection to, another host."""
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0]:
        host = arguments[0]
    else:
        return
    name = host.decode() if isinstance(host, bytes) else host
    if not is_loopback(name):
        refused.append(name)
        raise PermissionError(f"{name} is outside the test world")


async def research(question: str, report_type: str) -> dict[str, Any]:
    from gpt_researcher import GPTResearcher

    began = time.perf_counter()
    researcher = GPTResearcher(question, report_type)
    report, error = "", None
    try:
        await researcher.conduct_research()
        report = await researcher.write_report()
    except Exception as failure:
        error = repr(failure)
    seconds = time.perf_counter() - began
    pages = sorted({source["url"] for source in researcher.get_research_sources()})
    return {"question": question, "seconds": seconds, "report": report, "pages": pages, "error": error}


async def main(task: dict[str, Any]) -> dict[str, Any]:
    # The peer loads these on first use, which a server of its own would have behind it.
    import gpt_researcher  # noqa: F401
    import langchain_openai  # noqa: F401
    import openai.resources  # noqa: F401
    import tiktoken

    for encoding in ("o200k_base", "cl100k_base"):
        tiktoken.get_encoding(encoding)
    slots = asyncio.Semaphore(task["at_once"])

    async def in_turn(question: str) -> dict[str, Any]:
        async with slots:
            return await research(question, task["report_type"])

    began, cpu = time.perf_counter(), time.process_time()
    reports = await asyncio.gather(*map(in_turn, task["questions"]))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    return {"reports": reports, "seconds": seconds, "cpu_seconds": cpu, "refused": refused}


if __name__ == "__main__":
    sys.addaudithook(keep_to_loopback)
    result = asyncio.run(main(json.loads(Path(sys.argv[1]).read_text())))
    Path(sys.argv[2]).write_text(json.dumps(result))
