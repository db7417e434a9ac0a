from pathlib import Path

import click


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Save everything to one file.

    It holds the database and the data folder's keys, so only you can read it. Citewell may be running.
    """
    from citewell_cli.stack.backups import back_up

    back_up(file)
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB).", err=True)
