import click

from citewell_cli.connect import connect
from citewell_cli.output import json_option, note, print_json, print_table

_quota = click.option(
    "--jobs-per-day", type=click.IntRange(0), metavar="N", help="Jobs in a UTC day. Default: no limit."
)


@click.group("keys", invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List, create and revoke API keys.

    With no subcommand, lists the keys. A key sees only its own jobs and documents.
    """
    if context.invoked_subcommand:
        return
    with connect() as client:
        keys = list(client.keys())
    if as_json:
        print_json(keys)
        return
    rows = (
        [key.id, key.hint, key.jobs_today, "none" if key.jobs_per_day is None else key.jobs_per_day, key.name]
        for key in keys
    )
    print_table(["ID", "ENDS IN", "TODAY", "QUOTA", "NAME"], rows)


command.add_command(click.Command("list", params=command.params, callback=command.callback, hidden=True))


@command.command()
@click.argument("name")
@_quota
def create(name: str, jobs_per_day: int | None) -> None:
    """Make a key and print it, this once."""
    with connect() as client:
        key = client.create_key(name, jobs_per_day=jobs_per_day)
    note(f"Created {key.id}. The key is not shown again:")
    click.echo(key.key)


@command.command()
@click.argument("key_id", metavar="ID")
@_quota
def quota(key_id: str, jobs_per_day: int | None) -> None:
    """Set or lift a key's daily quota."""
    with connect() as client:
        key = client.set_quota(key_id, jobs_per_day)
    note(f"{key.name} may start {'any number of' if jobs_per_day is None else jobs_per_day} jobs a day.")


@command.command()
@click.argument("key_id", metavar="ID")
def revoke(key_id: str) -> None:
    """Make a key stop working, and cancel its unfinished jobs and batches."""
    with connect() as client:
        client.revoke_key(key_id)
    note(f"Revoked {key_id}.")
