"""Runs the API: `python -m citewell_api.main --host HOST --port PORT`."""

import gc
import resource
import socket

import click
import uvicorn

from citewell import logs
from citewell.errors import CitewellError, Invalid
from citewell.settings import load_settings
from citewell.store.db import Store
from citewell_api.app import App
from citewell_api.context import Context

MAX_OPEN_FILES = 65_536


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Open streams would otherwise hold the shutdown up, and then be cut in mid-sentence.
        self.config.app.state.ctx.hub.close()  # type: ignore[union-attr]
        await super().shutdown(sockets)


def main(host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serves until SIGTERM or SIGINT. Raises `Invalid` for a missing or wrong setting."""
    logs.configure()
    settings = load_settings()
    if not settings.api_key:
        raise Invalid("Set CITEWELL_API_KEY to the admin key.", code="bad_setting")
    # Each watcher holds a socket, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    store = Store(settings)
    config = uvicorn.Config(
        App(Context(store)),
        host=host,
        port=port,
        log_config=None,
        # Addresses hold sign-in and share tokens, so neither requests nor websockets are logged.
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
        ws_max_size=65_536,
        ws_per_message_deflate=False,
    )
    gc.freeze()
    try:
        _Server(config).run()
    finally:
        store.close()


@click.command()
@click.option("--host", default="127.0.0.1")
@click.option("--port", default=8000)
def _command(host: str, port: int) -> None:
    try:
        main(host, port)
    except CitewellError as error:
        raise click.ClickException(error.message) from None


if __name__ == "__main__":
    _command()
