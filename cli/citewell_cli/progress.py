"""Follows a job on standard error: a live table of sections on a terminal, and plain lines elsewhere."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from citewell import Client
from citewell.phrases import describe
from citewell.schemas.common import Event
from citewell.schemas.jobs import Job
from citewell_cli import approval
from citewell_cli.output import note, plain

if TYPE_CHECKING:
    from rich.console import RenderableType


class Board:
    """What the events so far say of each section."""

    def __init__(self) -> None:
        self.titles: dict[int, str] = {}
        self.stages: dict[int, str] = {}
        self.pages: Counter[int | None] = Counter()
        self.findings: Counter[int] = Counter()
        self.latest = "Starting"
        self._began = time.monotonic()

    def update(self, event: Event) -> None:
        data = event.data
        match event.type:
            case "plan.ready":
                self.titles = {section["id"]: section["title"] for section in data["sections"]}
            case "section.added":
                self.titles[data["section"]] = data["title"]
            case "section.dropped":
                self.stages[data["section"]] = "dropped"
            case "section.stage":
                self.titles[data["section"]] = data["title"] or "Answer"
                again = f", round {data['round']}" if data["round"] > 1 else ""
                self.stages[data["section"]] = data["stage"] + again
            case "section.verified":
                self.stages[data["section"]] = "done"
            case "source.read":
                self.pages[data["section"]] += 1
            case "findings.kept":
                self.findings[data["section"]] += data["count"]
        self.latest = describe(event) or self.latest

    def __rich__(self) -> "RenderableType":
        from rich.console import Group
        from rich.spinner import Spinner
        from rich.table import Table
        from rich.text import Text

        def line(text: str, style: str = "") -> Text:
            return Text(plain(text), style, no_wrap=True, overflow="ellipsis")

        table = Table.grid(padding=(0, 2))
        for section, title in list(self.titles.items()):
            stage = self.stages.get(section, "waiting")
            counts = f"{self.pages[section]} pages, {self.findings[section]} findings"
            table.add_row(
                line(title), line(stage, "green" if stage == "done" else "cyan"), line(counts, "dim")
            )
        seconds = time.monotonic() - self._began
        frames = Spinner("dots").frames
        status = line(f"{frames[int(seconds * 8) % len(frames)]} {seconds:.0f} s · {self.latest}", "dim")
        return Group(table, status)


@contextmanager
def _shown(board: Board, live: bool) -> Iterator[None]:
    if not live:
        yield
        return
    from rich.console import Console
    from rich.live import Live

    with Live(
        board, console=Console(stderr=True), transient=True, refresh_per_second=8, redirect_stdout=False
    ):
        yield


def _warning(event: Event, said: set[str]) -> str | None:
    """The live table vanishes, but a file that could not be read, or a missing browser, is worth knowing."""
    if event.type != "source.failed":
        return None
    url, reason = event.data["url"], event.data["reason"] or ""
    if url.startswith("document:"):
        return f"Could not read {url.removeprefix('document:')}: {reason}"
    if "playwright install" in reason and reason not in said:
        said.add(reason)
        return reason
    return None


def follow(client: Client, job_id: str, *, quiet: bool = False) -> Job:
    """Returns the job once it has ended, having asked for approval if it needs that."""
    said: set[str] = set()
    board, live = Board(), sys.stderr.isatty() and not quiet
    events = client.watch(job_id)
    while True:
        with _shown(board, live):
            for event in events:
                board.update(event)
                words = describe(event) if event.type != "job.ended" else None
                words = _warning(event, said) or (None if live or quiet else words)
                if words:
                    print(plain(words), file=sys.stderr, flush=True)
                if event.type == "job.awaiting_approval":
                    break
            else:
                return client.job(job_id)
        job = client.job(job_id)
        if job.status == "awaiting_approval" and job.plan:
            if plan := approval.ask(job.plan):
                client.approve(job_id, None if plan == job.plan else plan)
                board.titles = {number: section.title for number, section in enumerate(plan.sections, 1)}
            else:
                client.cancel(job_id)


def sum_up(job: Job) -> None:
    facts = [f"{job.progress.pages} sources read"]
    if job.finished_at:
        facts.insert(0, f"{(job.finished_at - job.created_at).total_seconds():.1f} s")
    if job.usage.calls:
        facts.append(f"{job.usage.tokens:,} tokens" + (f" (${job.usage.cost:.4f})" if job.usage.cost else ""))
    note(f"{job.id} {job.status}: {', '.join(facts)}")
