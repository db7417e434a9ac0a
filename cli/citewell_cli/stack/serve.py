"""The whole service in the foreground."""

from contextlib import ExitStack, suppress

import click

from citewell import home as data
from citewell.errors import Conflict
from citewell.settings import load_settings
from citewell_cli.stack import parts
from citewell_cli.stack.backend import Backend, fingerprints, make_home
from citewell_cli.stack.sharing import announce, lock_file, try_lock
from citewell_cli.stack.supervisor import Supervisor, exit_on_signals
from citewell_worker.fetch import chromium


def serve(host: str, port: int, workers: int) -> None:
    home, url = make_home(), parts.local_url(host, port)
    exit_on_signals()
    with ExitStack() as exits:
        if not try_lock(exits.enter_context(lock_file(home, "serve"))):
            where = (data.announced(home) or {}).get("url", "another terminal")
            raise Conflict(f"Citewell is already serving {home} at {where}.")
        parts.check_address(host, port)
        backend = exits.enter_context(Backend(home))
        backend.migrate()
        env = backend.environment()
        fleet = [parts.worker(env=env) for _ in range(workers)]
        if workers:
            fleet.append(parts.worker("--interactive", env=env))
        supervisor = Supervisor([parts.api(host, port, env=env), *fleet], backend.ensure)
        exits.callback(supervisor.stop, load_settings().drain_seconds + 10)
        supervisor.start()
        facts = {"url": url, "key": backend.admin_key, "settings": fingerprints()}
        exits.enter_context(announce(home, data.SERVER, facts))
        click.echo(f"Citewell is serving at {url}")
        click.echo(f"Sign in (works once): {backend.sign_in_link(url)}")
        click.echo(f"Admin key: {'CITEWELL_API_KEY' if data.given_key() else home / data.ADMIN_KEY}")
        if workers and (problem := chromium.missing(load_settings())):
            click.echo(problem, err=True)
        with suppress(KeyboardInterrupt):
            supervisor.run()
        click.echo("\nLetting the steps in flight finish. Press Ctrl-C again to stop now.", err=True)
