"""`python -m tests.support.docs` writes the reference pages from the commands and settings themselves."""

import click
from pydantic_core import to_jsonable_python

from citewell.settings import Settings
from citewell.settings.models import ROLES
from citewell_cli.main import cli
from tests.support.environment import ROOT

NOTICE = "<!-- Written by `python -m tests.support.docs`. Edit the source, not this page. -->"

CLI = """# Command line

In a clone, `./run` stands for `citewell`. Results go to standard output, and progress and errors to standard
error.

A command that needs a server uses `CITEWELL_URL`, or else a running `citewell serve`. With neither, it
starts a stack of its own, which other commands share and which stops when the last of them ends.

| Exit code | Meaning |
|---|---|
| 0 | Success |
| 1 | Failure, with the cause in one line. `CITEWELL_TRACEBACK=1` adds a traceback |
| 2 | A wrong command or option |
| 3 | A partial result, with what cut it short |
| 130 | Ctrl-C. `ask` cancels its job; `jobs watch` leaves it running |
"""

CONFIGURATION = """# Configuration

Every setting is optional. Citewell reads the environment first, then `.env` in the working folder, then what
was saved on the dashboard's Settings page. A blank value counts as unset. A list is separated by commas, and
any provider's key may be a list of keys, which are used in turn.

A running server keeps the environment that it started with, so restart it after a change there.
`citewell doctor` tries each configured service.
"""

GROUPS = {
    "ServerSettings": "Server",
    "ModelSettings": "Models",
    "SourceSettings": "Search and pages",
    "FleetSettings": "Workers",
    "InterfaceSettings": "Interfaces",
    "BatchSettings": "Batches and webhooks",
}


def _helps(command, parent=None):
    context = click.Context(command, parent, command.name, terminal_width=100, **command.context_settings)
    yield f"\n{'###' if parent and parent.parent else '##'} {context.command_path}\n"
    yield f"```text\n{command.get_help(context)}\n```"
    for name in command.list_commands(context) if isinstance(command, click.Group) else []:
        if not (inner := command.get_command(context, name)).hidden:
            yield from _helps(inner, context)


def _row(alias, default, meaning):
    value = to_jsonable_python(default)
    if isinstance(value, list):
        value = ",".join(map(str, value)) or None
    shown = "" if value is None else f"`{str(value).lower() if isinstance(value, bool) else value}`"
    return f"| `{alias}` | {shown} | {' '.join(meaning.split())} |"


def _settings(group):
    yield f"\n## {GROUPS[group.__name__]}\n\n| Name | Default | Meaning |\n|---|---|---|"
    role = ROLES[0]
    by_role = []
    for name, field in group.model_fields.items():
        assert field.description, f"{field.alias} needs a docstring"
        if group.__name__ != "ModelSettings" or name.split("_")[0] not in ROLES:
            yield _row(field.alias, field.default, field.description)
        elif name.startswith(f"{role}_"):
            alias = field.alias.replace(role.upper(), "<ROLE>")
            by_role.append(_row(alias, field.default, field.description.replace(f"{role} ", "")))
    if by_role:
        roles = ", ".join(f"`{name.upper()}`" for name in ROLES)
        yield f"\nEach role ({roles}) inherits the default model unless it has its own:\n"
        yield "| Name | Default | Meaning |\n|---|---|---|"
        yield from by_role


def pages():
    settings = [line for group in Settings.__bases__ for line in _settings(group)]
    return {
        ROOT / "docs" / "cli.md": "\n".join([NOTICE, CLI.rstrip(), *_helps(cli), ""]),
        ROOT / "docs" / "configuration.md": "\n".join([NOTICE, CONFIGURATION.rstrip(), *settings, ""]),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
