import click


@click.command("sign-in")
def command() -> None:
    """Print a new one-time link to the dashboard.

    Run it where the server runs. The link starts with CITEWELL_URL if that is set.
    """
    from citewell import home
    from citewell.errors import Invalid
    from citewell_cli.stack.backend import Backend, make_home

    if not (url := home.server_url()):
        raise Invalid("No server is running here. Start `citewell serve`, or set CITEWELL_URL.")
    with Backend(make_home()) as backend:
        click.echo(backend.sign_in_link(url))
