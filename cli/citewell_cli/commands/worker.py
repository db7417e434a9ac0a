import click


@click.command("worker")
@click.option("--concurrency", type=click.IntRange(1, 1000), metavar="N", help="Steps to run at once.")
@click.option("--interactive", is_flag=True, help="Take no batch work, so that single jobs never wait.")
@click.option("--check", is_flag=True, help="Run no worker. Exit with 1 if none on this host is alive.")
def command(concurrency: int | None, interactive: bool, check: bool) -> None:
    """Run one worker.

    Needs CITEWELL_DATABASE_URL and CITEWELL_REDIS_URL, and a migrated database. Run as many as you like,
    on any machines. On SIGTERM it finishes the steps in flight.
    """
    if check:
        _check()
        return

    from citewell_cli.stack.backend import become_part

    become_part("CITEWELL_SECRET_KEY")

    from citewell.settings import load_settings
    from citewell_worker.fetch import chromium
    from citewell_worker.main import main

    if problem := chromium.missing(load_settings()):
        click.echo(problem, err=True)
    main(interactive=interactive, concurrency=concurrency)


def _check() -> None:
    import socket
    from contextlib import closing

    import psycopg

    from citewell.settings import load_settings
    from citewell.store import fleet
    from citewell.store.db import Store

    with closing(Store(load_settings(), connections=1)) as store:
        try:
            hosts = {worker.host for worker in store.call(fleet.workers)}
        except psycopg.OperationalError:
            click.echo("Postgres is away, which restarting a worker would not mend.", err=True)
            return
    if socket.gethostname() not in hosts:
        raise click.ClickException("No worker on this host has sent a heartbeat lately.")
