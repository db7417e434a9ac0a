"""The `citewell` command: finds the subcommands and turns failures into one line."""

import importlib
import os
import pkgutil
import sys
from typing import Any

import click

from citewell.errors import CitewellError
from citewell_cli import commands


class Commands(click.Group):
    """Command modules import their libraries inside the function, so that `--help` is instant."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(
            f"{commands.__name__}.{cmd_name.replace('-', '_')}"
        ).command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            ctx.exit(130)
        except Exception as error:
            if os.environ.get("CITEWELL_TRACEBACK"):
                raise
            raise click.ClickException(" ".join(explain(error).split())) from error


def explain(error: Exception) -> str:
    import psycopg
    from pydantic import ValidationError

    from citewell.client.errors import invalid

    match error:
        case CitewellError():
            return error.message
        case ValidationError():
            return invalid(error).message
        case OSError(filename=name, strerror=reason) if name:
            return f"{name}: {reason}"
        case psycopg.OperationalError():
            return f"Cannot use Postgres; check CITEWELL_DATABASE_URL. {str(error).splitlines()[0]}"
    return f"{type(error).__name__}: {error} (CITEWELL_TRACEBACK=1 shows where)"


@click.group("citewell", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="citewell")
def cli() -> None:
    """Deep research in which every cited sentence opens the passage that supports it."""


def main() -> None:
    try:
        sys.exit(cli.main(prog_name="citewell", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        click.echo(f"Error: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
