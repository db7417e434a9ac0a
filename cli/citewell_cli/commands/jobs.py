from itertools import islice
from pathlib import Path

import click

from citewell_cli.connect import connect
from citewell_cli.output import deliver, file_option, json_option, note, plain, print_json, print_table

_STATUSES = ["queued", "running", "awaiting_approval", "completed", "partial", "failed", "cancelled"]
_job = click.argument("job_id", metavar="JOB")


@click.group("jobs", invoke_without_command=True)
@click.option(
    "--status",
    type=click.Choice(_STATUSES, case_sensitive=False),
    metavar="STATUS",
    help=", ".join(_STATUSES) + ".",
)
@click.option("--search", help="A part of the topic.")
@click.option("--limit", type=click.IntRange(1), default=20, metavar="N", help="Default: 20.")
@json_option
@click.pass_context
def command(
    context: click.Context, status: str | None, search: str | None, limit: int, as_json: bool
) -> None:
    """List, read and manage jobs.

    With no subcommand, lists the newest jobs.
    """
    if context.invoked_subcommand:
        return
    with connect() as client:
        jobs = list(islice(client.jobs(status=status, search=search), limit))
    if as_json:
        print_json(jobs)
        return
    print_table(
        ["ID", "STATUS", "CREATED", "TOPIC"],
        (
            [job.id, job.status, f"{job.created_at.astimezone():%Y-%m-%d %H:%M}", job.topic[:80]]
            for job in jobs
        ),
    )


# People type `citewell jobs list`.
command.add_command(click.Command("list", params=command.params, callback=command.callback, hidden=True))


@command.command()
@_job
@json_option
def show(job_id: str, as_json: bool) -> None:
    """Show a job's state, sections and usage."""
    with connect() as client:
        job = client.job(job_id)
    if as_json:
        print_json(job)
        return
    facts = {
        "Topic": job.topic,
        "Status": job.status if job.status.ended else f"{job.status}, {job.progress.percent}%",
        "Waiting": job.progress.waiting,
        "Cause": job.error and job.error.message,
        "Depth": job.depth,
        "Tokens": f"{job.usage.tokens:,}",
        "Cost": job.usage.cost and f"${job.usage.cost:.4f}",
    }
    for name, value in facts.items():
        if value:
            click.echo(f"{name + ':':9}{plain(str(value))}")
    if sections := job.progress.sections:
        click.echo()
        rows = ([section.stage, section.pages, section.findings, section.title] for section in sections)
        print_table(["STAGE", "PAGES", "FINDINGS", "SECTION"], rows)


@command.command()
@_job
@file_option
@json_option
def report(job_id: str, output: Path | None, as_json: bool) -> None:
    """Print or save a job's report."""
    with connect() as client:
        deliver(client, client.job(job_id), output, as_json)


@command.command()
@_job
@json_option
def sources(job_id: str, as_json: bool) -> None:
    """List what a job read, skipped or failed to read."""
    with connect() as client:
        found = list(client.sources(job_id))
    if as_json:
        print_json(found)
        return
    rows = ([item.status, item.url + (f" ({item.reason})" if item.reason else "")] for item in found)
    print_table(["STATUS", "SOURCE"], rows)


def _see_through(job_id: str, output: Path | None, as_json: bool, action: str | None = None) -> None:
    from citewell_cli import progress

    with connect() as client:
        if action:
            getattr(client, action)(job_id)
        job = progress.follow(client, job_id)
        progress.sum_up(job)
        deliver(client, job, output, as_json)


@command.command()
@_job
@file_option
@json_option
def watch(job_id: str, output: Path | None, as_json: bool) -> None:
    """Follow a job to its report, approving its plan if need be."""
    _see_through(job_id, output, as_json)


@command.command()
@_job
@file_option
@json_option
def retry(job_id: str, output: Path | None, as_json: bool) -> None:
    """Run a failed or partial job again from its last good steps."""
    _see_through(job_id, output, as_json, "retry")


@command.command()
@_job
@file_option
@json_option
def finish(job_id: str, output: Path | None, as_json: bool) -> None:
    """Have a running job write now, from what it has found."""
    _see_through(job_id, output, as_json, "finish")


@command.command()
@_job
def cancel(job_id: str) -> None:
    """Stop a job. What it found is kept."""
    with connect() as client:
        note(f"{job_id} is {client.cancel(job_id).status}.")


@command.command()
@click.argument("job_ids", metavar="JOB...", nargs=-1, required=True)
def delete(job_ids: tuple[str, ...]) -> None:
    """Remove jobs and all that is stored of them."""
    with connect() as client:
        for job_id in job_ids:
            client.delete(job_id)
            note(f"Deleted {job_id}.")
