from pathlib import Path

import click


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Load a backup into a new data folder or database.

    It never overwrites existing data.
    """
    from citewell_cli.stack.backups import restore

    restore(file)
    click.echo(f"Restored {file}.", err=True)
