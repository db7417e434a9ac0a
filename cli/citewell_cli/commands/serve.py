import click


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True, metavar="N")
@click.option(
    "--workers",
    type=click.IntRange(0, 64),
    default=1,
    show_default=True,
    metavar="N",
    help="Worker processes. A small extra one keeps single questions quick during a batch.",
)
def command(host: str, port: int, workers: int) -> None:
    """Run the API, the dashboard and workers.

    Unless CITEWELL_DATABASE_URL and CITEWELL_REDIS_URL are set, a private Postgres and Redis run too.
    A part that dies is restarted.
    """
    from citewell_cli.stack.serve import serve

    serve(host, port, workers)
