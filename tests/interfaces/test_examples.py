"""Runs the examples in the docs as they stand, but for the server's address."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from tests.support import ROOT, clean_environment


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


def aimed(example, stack):
    return example.replace("http://127.0.0.1:8000", stack.url).replace("Bearer KEY", f"Bearer {stack.key}")


@pytest.mark.parametrize("example", examples("clients.md", "python"), ids=["chat", "responses"])
def test_python(stack, world, monkeypatch, capsys, example):
    monkeypatch.setenv("CITEWELL_API_KEY", stack.key)
    exec(aimed(example, stack), {})
    assert "## Sources" in capsys.readouterr().out


def test_curl(stack, world):
    (example,) = examples("api.md", "sh")
    env = clean_environment({"CITEWELL_API_KEY": stack.key})
    assert "## Sources" in subprocess.check_output(["sh", "-ec", aimed(example, stack)], env=env, text=True)


def test_mcp_settings(stack):
    stdio, remote = (
        json.loads(aimed(one, stack))["mcpServers"]["citewell"] for one in examples("clients.md", "json")
    )
    stdio["command"] = str(Path(sys.executable).with_name(stdio["command"]))
    stdio["env"] |= {"CITEWELL_URL": stack.url, "CITEWELL_API_KEY": stack.key}
    documented = set(
        re.findall(r"^\| `(\w+)\(", (ROOT / "docs/clients.md").read_text("utf-8").split("## MCP")[1], re.M)
    )

    async def check():
        async with httpx2.AsyncClient(headers=remote["headers"], timeout=60, trust_env=False) as http:
            for way in (
                mcp.StdioServerParameters(**stdio),
                streamable_http_client(remote["url"], http_client=http),
            ):
                async with mcp.Client(way) as client:
                    assert {tool.name for tool in (await client.list_tools()).tools} == documented

    asyncio.run(check())
