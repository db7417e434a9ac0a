import click


@click.command("migrate")
def command() -> None:
    """Create or upgrade the database's tables.

    It is safe to repeat. `serve` and `ask` do it themselves.
    """
    import citewell_migrations
    from citewell_cli.stack.backend import database

    with database() as url:
        citewell_migrations.upgrade(url)
    click.echo(f"The database is at revision {citewell_migrations.newest()}.")
