"""What commands print. Results go to standard output, and all else to standard error."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from pydantic import BaseModel

    from citewell import Client
    from citewell.client.jobs import Format
    from citewell.schemas.jobs import Job

PARTIAL_EXIT_CODE = 3
_FORMATS: dict[str, "Format"] = {
    ".md": "md",
    ".markdown": "md",
    ".txt": "md",
    ".html": "html",
    ".htm": "html",
    ".pdf": "pdf",
    ".docx": "docx",
    ".json": "json",
}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """One line that cannot steer the terminal, whatever page it came from."""
    return _CONTROLS.sub("", " ".join(text.split()))


def note(text: str) -> None:
    click.echo(plain(text), err=True)


def print_json(value: "BaseModel | Iterable[BaseModel]") -> None:
    from pydantic_core import to_json

    click.echo(to_json(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Only the last column may hold text of any width."""
    from rich.cells import cell_len

    lines = [header, *([plain(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        click.echo("  ".join(cells).rstrip())


def _check_file(_context: Any, _option: Any, path: Path | None) -> Path | None:
    """Refuses before the research, not after it."""
    if path and path.suffix.lower() not in _FORMATS:
        raise click.BadParameter("the name must end in .md, .html, .pdf, .docx or .json")
    if path and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise click.BadParameter(f"{path.parent} is not a folder that you can write to")
    return path


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
file_option = click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_check_file,
    help="Write the report to a .md, .html, .pdf, .docx or .json file.",
)


def deliver(client: "Client", job: "Job", output: Path | None, as_json: bool) -> None:
    """Prints or saves an ended job's report. Raises if there is none, and exits with 3 if it is partial."""
    from citewell.client import JobFailed
    from citewell.errors import CitewellError

    if job.status in ("failed", "cancelled"):
        raise JobFailed(job)
    if output:
        try:
            output.write_bytes(client.export(job.id, _FORMATS[output.suffix.lower()]))
        except (CitewellError, OSError) as error:
            later = f"The report is kept: `citewell jobs report {job.id}` gets it."
            raise click.ClickException(plain(f"{error} {later}")) from error
        note(f"Wrote {output}")
    if as_json or not output:
        result = client.request("GET", f"/v1/jobs/{job.id}/report").json()
        if as_json or "markdown" not in result:
            click.echo(json.dumps(result, indent=2, ensure_ascii=False).encode())
        else:
            click.echo(_CONTROLS.sub("", result["markdown"]).rstrip().encode())
    if job.status == "partial":
        note(f"This report is partial. {job.error.message if job.error else ''}")
        note(f"`citewell jobs retry {job.id}` goes on from its last good steps.")
        sys.exit(PARTIAL_EXIT_CODE)
