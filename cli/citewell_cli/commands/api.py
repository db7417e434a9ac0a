import click


@click.command("api")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True, metavar="N")
def command(host: str, port: int) -> None:
    """Run the API and the dashboard alone.

    Needs CITEWELL_DATABASE_URL and CITEWELL_REDIS_URL, and a migrated database.
    """
    from citewell_cli.stack.backend import become_part
    from citewell_cli.stack.parts import check_address

    become_part("CITEWELL_API_KEY", "CITEWELL_SECRET_KEY")
    check_address(host, port)

    from citewell_api.main import main

    main(host, port)
