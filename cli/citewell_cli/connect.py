"""Gives a command a client, whether or not a server is running."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from citewell import Client


@contextmanager
def connect() -> Iterator["Client"]:
    """Uses `CITEWELL_URL`, a running `serve`, or else a stack that lasts as long as some command needs it."""
    from citewell import home
    from citewell.settings import load_settings

    with ExitStack() as exits:
        url, key = load_settings().url, None
        if not url:
            from citewell_cli.stack.backend import fingerprints, make_home
            from citewell_cli.stack.sharing import PARTS, Share

            server = home.announced(home.folder()) or exits.enter_context(Share(make_home(), PARTS)).ensure()
            url, key = server["url"], home.given_key() or server["key"]
            if differing := sorted(dict(fingerprints().items() - server["settings"].items())):
                click.echo(
                    f"Note: Citewell is already running, without your {', '.join(differing)}.", err=True
                )

        from citewell import Client

        yield exits.enter_context(Client(url, key))
