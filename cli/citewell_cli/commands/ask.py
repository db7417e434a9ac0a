import sys
from pathlib import Path
from typing import Any

import click

from citewell_cli import options
from citewell_cli.output import deliver, file_option, note


@click.command("ask")
@click.argument("topic")
@click.argument("sources", nargs=-1, metavar="[FILE|DIR|URL]...")
@file_option
@click.option("--json", "as_json", is_flag=True, help="Print the report object.")
@click.option("--confirm", is_flag=True, help="Show the plan first, to approve or edit.")
@click.option("--parent", metavar="JOB", help="Follow up on a finished job, reusing its evidence.")
@click.option(
    "--format",
    type=click.Choice(["report", "sections"]),
    help="sections prints what was found, without prose.",
)
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
@options.job_options
def command(
    topic: str, sources: tuple[str, ...], output: Path | None, as_json: bool, quiet: bool, **steering: Any
) -> None:
    """Research a topic and print a cited report.

    With files or folders, the web is searched only if you add --web. A TOPIC of - is read from standard
    input. Exits with 1 when there is no report, and with 3 when the report is partial.
    """
    from citewell.client.files import gather, may_hold_text
    from citewell.errors import Invalid
    from citewell.schemas.options import JobRequest
    from citewell_cli.connect import connect

    urls = tuple(source for source in sources if "://" in source)
    paths = [Path(source).expanduser() for source in sources if source not in urls]
    if " " not in topic and paths and not paths[0].exists() and not paths[0].suffix:
        raise Invalid(f"{paths[0]}: no such file or folder. A topic of several words needs quotes.")
    files = gather(paths, may_hold_text)
    if left_out := sorted({file.path for file in gather(paths)} - {file.path for file in files}):
        more = f" and {len(left_out) - 3} more" if len(left_out) > 3 else ""
        note(f"Left out, with no text to read: {', '.join(path.name for path in left_out[:3])}{more}")
    if output and output.resolve() in {path.resolve() for path in paths}:
        raise Invalid(f"{output} is one of the files to read. Choose another name for the report.")
    if output:
        # An earlier run's report, saved among its sources, is no evidence.
        files = [file for file in files if file.path != output.resolve()] or files
    if steering["format"] == "sections" and output:
        raise Invalid("--format sections prints JSON: use > FILE instead of -o.")
    given = options.given({**steering, "urls": urls})
    topic = JobRequest(topic=sys.stdin.read() if topic == "-" else topic).topic

    with connect() as client:
        from citewell_cli import progress

        job = client.submit(topic, files=files, **given)
        try:
            job = progress.follow(client, job.id, quiet=quiet)
        except KeyboardInterrupt:
            job = client.cancel(job.id)
            note(f"{job.id} {job.status}. What it found is kept.")
            raise
        if not quiet:
            progress.sum_up(job)
        # Only the report object holds the data that a schema asks for.
        deliver(client, job, output, as_json or ("output_schema" in given and not output))
