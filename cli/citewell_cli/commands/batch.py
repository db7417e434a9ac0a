import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from citewell_cli import options
from citewell_cli.output import note, plain

if TYPE_CHECKING:
    from citewell.schemas.batches import Estimate
    from citewell.topics import TopicList

_SKIPPED_SHOWN = 10
_FLAGS = {"budget": "--budget-tokens or --budget-cost", "template": "--template", "column": "--column"}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for the reports.")
@click.option("--dry-run", is_flag=True, help="Print the topics and estimate their cost. Start nothing.")
@click.option("--column", metavar="NAME", help="The column that holds the topics.")
@click.option("--template", metavar="TEXT", help='Makes topics from columns: "Pricing of {company}".')
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--header/--no-header", default=None, help="Whether a row names the columns.")
@click.option("--budget-tokens", type=click.IntRange(1), metavar="N", help="For the whole batch.")
@click.option("--budget-cost", type=float, metavar="USD", help="For the whole batch, in US dollars.")
@click.option("--retry", is_flag=True, help="Run the failed, partial and cancelled topics again.")
@click.option("--format", type=click.Choice(["report", "sections"]), help="`sections` writes no prose.")
@options.job_options
def command(
    file: Path,
    out: Path | None,
    dry_run: bool,
    retry: bool,
    budget_tokens: int | None,
    budget_cost: float | None,
    **given: Any,
) -> None:
    """Research every topic in a file.

    FILE is TXT, CSV, TSV, XLSX, JSON or JSONL, or - for standard input. Reports are written to --out as they
    finish, and results.xlsx and results.csv at the end. Ctrl-C pauses the batch, and the same command goes
    on from there. The --max options hold for each topic.
    """
    from pydantic import ValidationError

    from citewell import topics
    from citewell.client.errors import invalid
    from citewell.errors import Invalid
    from citewell.schemas.batches import BatchOptions, Preview
    from citewell.topics.table import MAX_FILE_BYTES
    from citewell_cli.batch_run import Folder, Upload, run
    from citewell_cli.connect import connect

    if not (out or dry_run):
        raise click.UsageError("Give --out, the folder for the reports, or --dry-run.")
    layout = {name: given.pop(name) for name in ("column", "template", "sheet", "header")}
    budget = {"tokens": budget_tokens, "cost": budget_cost}
    try:
        request = BatchOptions.model_validate(options.given(given) | layout | {"budget": budget})
    except ValidationError as error:
        raise invalid(error, _FLAGS) from None
    with click.open_file(str(file), "rb") as opened:
        upload = Upload(file.name, opened.read(MAX_FILE_BYTES + 1), request)
    try:
        found = topics.from_file(upload.data, upload.name, request)
    except Invalid as error:
        raise Invalid(_with_flags(error.message), code=error.code) from None
    _describe(found)
    if out and not dry_run:
        folder = Folder(out, found, request)
        with connect() as client:
            sys.exit(run(client, folder, upload, retry=retry))
    click.echo("\n".join(map(plain, found.topics)).encode())
    with connect() as client:
        note(_in_words(Preview.model_validate(upload.send(client, dry_run=True)).estimate))


def _with_flags(message: str) -> str:
    message = message.replace("Set `header` to true or false", "Give --header or --no-header")
    for name in ("column", "template", "sheet", "header"):
        message = message.replace(f"`{name}`", f"--{name}")
    return message


def _describe(found: "TopicList") -> None:
    for line in found.notes:
        note(_with_flags(line))
    for skipped in found.skipped[:_SKIPPED_SHOWN]:
        note(f"Row {skipped.row} is left out. {skipped.reason}")
    if (more := len(found.skipped) - _SKIPPED_SHOWN) > 0:
        note(f"So are {more:,} more.")
    repeats = f", of which {found.duplicates:,} repeat an earlier one" if found.duplicates else ""
    note(f"{len(found.topics):,} topic{'s' * (len(found.topics) > 1)}{repeats}.")


def _in_words(estimate: "Estimate") -> str:
    if estimate.basis == "no_model":
        return "No model is configured, so the reports will be digests and use no tokens."
    cost = "at an unknown price" if estimate.cost is None else f"or ${max(estimate.cost, 0.01):,.2f}"
    basis = "your recent jobs" if estimate.basis == "history" else "a typical job"
    return f"Estimate: about {estimate.tokens:,} tokens, {cost}, going by {basis} of this depth."
