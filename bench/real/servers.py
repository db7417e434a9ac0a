"""Starts and stops the real servers."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from bench.real import llama, manuals

# The pages have an address of their own, so that allowing it opens nothing else to the crawler.
PAGE_HOST = "127.0.0.10"
START_SECONDS = 120


def _free_port(host: str = "127.0.0.1") -> int:
    with socket.create_server((host, 0)) as listener:
        return int(listener.getsockname()[1])


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


@contextmanager
def _serving(url: str, log: Path, *command: object, **env: str) -> Iterator[None]:
    """Run the command, from when the URL answers until the block ends."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), env=os.environ | env, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{log.stem} did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.2)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def real_servers(*, model: bool = True, threads: int = 1) -> Iterator[dict[str, str]]:
    """Yield the settings that point Citewell at the servers. Without the model, it writes digests."""
    manuals.install_packages()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)

        port = _free_port(PAGE_HOST)
        site = f"http://{PAGE_HOST}:{port}"
        static = [sys.executable, "-m", "http.server", port, "-b", PAGE_HOST, "-d", manuals.link_site(folder)]
        stack.enter_context(_serving(site, folder / "pages.log", *static))

        port = _free_port()
        searx = f"http://127.0.0.1:{port}"
        settings = str(manuals.write_searx_settings(folder, port, site))
        stack.enter_context(
            _serving(searx, folder / "searx.log", manuals.SEARX, SEARX_SETTINGS_PATH=settings)
        )
        env = {"SEARXNG_URL": searx, "CITEWELL_ALLOW_NETWORKS": f"{PAGE_HOST}/32"}

        if model:
            command = [llama.server(), "--model", llama.weights(), "--alias", llama.MODEL, "--parallel", 1]
            port = _free_port()
            command += [
                "--ctx-size",
                llama.CONTEXT_TOKENS,
                "--threads",
                threads,
                "--host",
                "127.0.0.1",
                "--port",
                port,
            ]
            # This build has no instructions for 16-bit floats, and is seven times slower with them.
            command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
            base = f"http://127.0.0.1:{port}"
            stack.enter_context(_serving(f"{base}/health", folder / "llama-server.log", *command))
            env |= {
                "OPENAI_BASE_URL": f"{base}/v1",
                "OPENAI_API_KEY": "not-needed",
                "CITEWELL_MODEL": llama.MODEL,
            }
        yield env
