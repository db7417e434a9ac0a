"""Runs a batch into a folder, which remembers it, so that a second run goes on where the first stopped."""

import hashlib
import json
import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from citewell import Client
from citewell.errors import CitewellError, Conflict, Invalid, NotFound
from citewell.schemas.batches import Batch, BatchOptions, BatchStatus, Budget
from citewell.topics import TopicList
from citewell_api.batches.rows import report_file
from citewell_cli.output import PARTIAL_EXIT_CODE, note, plain

STATE_FILE = ".citewell-batch.json"
INTERRUPTED_EXIT_CODE = 130
_POLL_SECONDS = 0.5


@dataclass
class Upload:
    name: str
    data: bytes
    request: BatchOptions

    def send(self, client: Client, *, dry_run: bool = False, key: str | None = None) -> Any:
        return client.request(
            "POST",
            "/v1/batches/upload",
            files={"file": (self.name, self.data)},
            data={"options": self.request.model_dump_json(exclude_defaults=True), "dry_run": dry_run},
            headers={"Idempotency-Key": key} if key else None,
        ).json()


class Folder:
    def __init__(self, path: Path, topics: TopicList, request: BatchOptions) -> None:
        """Raises `Invalid` if the folder holds another batch."""
        self.path = path
        asked = request.model_dump(mode="json", exclude_defaults=True, exclude={"budget"})
        whole = json.dumps([asked, topics.columns, topics.rows], sort_keys=True)
        fingerprint = hashlib.sha256(whole.encode()).hexdigest()
        path.mkdir(parents=True, exist_ok=True)
        try:
            self.state: dict[str, Any] = json.loads((path / STATE_FILE).read_bytes())
        except FileNotFoundError:
            self._check_unused()
            # The key is stored before it is sent, so that even a crash just then starts no second batch.
            self.state = {"fingerprint": fingerprint, "key": secrets.token_hex(16), "id": None, "seq": 0}
            self.remember()
        except ValueError:
            raise Invalid(f"{path / STATE_FILE} is damaged. Choose another --out.") from None
        if self.state["fingerprint"] != fingerprint:
            if self.state["id"]:
                raise Invalid(
                    f"{path} holds a batch of other topics or options. Run the first command again to go on "
                    "with it, or choose another --out."
                )
            self.remember(fingerprint=fingerprint, key=secrets.token_hex(16))

    def _check_unused(self) -> None:
        for name in ("results.xlsx", "results.csv"):
            if (self.path / name).exists():
                raise Invalid(f"{self.path / name} would be overwritten. Choose another --out.")

    def remember(self, **changes: Any) -> None:
        self.state |= changes
        self.write(STATE_FILE, json.dumps(self.state).encode())

    def write(self, name: str, data: bytes) -> None:
        """A file is whole or absent."""
        draft = self.path / f".{name}.part"
        draft.write_bytes(data)
        draft.replace(self.path / name)


class _Run:
    def __init__(self, client: Client, folder: Folder) -> None:
        self.client = client
        self.folder = folder
        self.route = f"/v1/batches/{folder.state['id']}"
        self.seq = 0

    def call(self, method: str, action: str = "", **arguments: Any) -> Batch:
        return Batch.model_validate(self.client.request(method, self.route + action, **arguments).json())

    def take_up(self, budget: Budget, *, retry: bool) -> None:
        try:
            batch = self.call("GET")
        except NotFound:
            raise Invalid(
                f"The batch of {self.folder.path} is not on this server: it was deleted, or is another "
                "server's or key's. Choose another --out to start again."
            ) from None
        if retry and batch.counts.ended > batch.counts.completed:
            statuses = ["failed", "partial", "cancelled"]
            batch = self.call("POST", "/retry", json={"statuses": statuses, "budget": _given(budget)})
        elif not batch.finished_at:
            batch = self.call("POST", "/resume", json={"budget": _given(budget)})
        note(f"Going on with {batch.id}: {batch.counts.ended:,} of {batch.counts.total:,} have ended.")

    def _endings(self) -> Iterator[tuple[int, dict[str, Any]]]:
        while True:
            part = self.client.request("GET", f"{self.route}/events", params={"after": self.seq}).json()
            for event in part["data"]:
                self.seq = event["seq"]
                if event["type"] == "batch.progress":
                    yield event["seq"], event["data"]
            if not part["next"]:
                return

    def collect(self, batch: Batch, console: Console) -> None:
        """Writes the reports that are new, or missing from the folder."""
        for seq, job in self._endings():
            is_new = seq > self.folder.state["seq"]
            name = report_file(job["position"], job["topic"], job["job_id"], batch.format)
            if job["status"] in ("completed", "partial") and (
                is_new or not (self.folder.path / name).exists()
            ):
                wanted = {"format": "sections" if batch.format == "sections" else "md"}
                # A job that is being retried has no report for now.
                with suppress(Conflict):
                    reply = self.client.request("GET", f"/v1/jobs/{job['job_id']}/report", params=wanted)
                    self.folder.write(name, reply.content)
            if is_new and (job["error"] or not console.is_terminal):
                cause = f" ({job['error']['message']})" if job["error"] else ""
                ended = job["counts"]["total"] - job["counts"]["queued"] - job["counts"]["running"]
                line = f"{ended}/{batch.counts.total} {job['status']}: {job['topic'][:80]}{cause}"
                console.out(plain(line), highlight=False)
        if self.seq > self.folder.state["seq"]:
            self.folder.remember(seq=self.seq)

    def follow(self) -> Batch:
        """Until the batch ends or pauses."""
        console = Console(stderr=True)
        columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False))
        with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
            task = bar.add_task("", total=None)
            while True:
                batch = self.call("GET")
                self.collect(batch, console)
                bar.update(
                    task, total=batch.counts.total, completed=batch.counts.ended, description=_news(batch)
                )
                if batch.status != BatchStatus.RUNNING:
                    return batch
                time.sleep(_POLL_SECONDS)


def _given(budget: Budget) -> Budget | None:
    return None if budget == Budget() else budget


def _news(batch: Batch) -> str:
    parts = [f"{batch.counts.running} running"] * bool(batch.counts.running)
    parts += [f"{batch.counts.failed:,} failed"] * bool(batch.counts.failed)
    parts += [f"{batch.usage.tokens:,} tokens"] * bool(batch.usage.tokens)
    parts += [f"${batch.usage.cost or 0:,.2f}"] * bool(batch.usage.cost)
    parts += [f"{timedelta(seconds=batch.seconds_left or 0)} left"] * bool(batch.seconds_left)
    return ", ".join(parts)


def run(client: Client, folder: Folder, upload: Upload, *, retry: bool) -> int:
    """Returns the exit code."""
    is_new = not folder.state["id"]
    if is_new:
        folder.remember(id=upload.send(client, key=folder.state["key"])["id"])
    running = _Run(client, folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if not is_new:
            running.take_up(upload.request.budget, retry=retry)
        batch = running.follow()
    except KeyboardInterrupt:
        # Left running, it would go on spending with nobody watching.
        with suppress(CitewellError):
            running.call("POST", "/pause")
            note("Paused. Run the same command to go on.")
        return INTERRUPTED_EXIT_CODE
    for format in ("xlsx", "csv"):
        exported = client.request("GET", f"{running.route}/export", params={"format": format})
        folder.write(f"results.{format}", exported.content)
    counts = batch.counts.model_dump(exclude={"total"})
    note(
        f"{', '.join(f'{n:,} {status}' for status, n in counts.items() if n)}. See {folder.path}/results.xlsx"
    )
    if batch.status == BatchStatus.PAUSED:
        note(f"The batch is paused. {batch.error.message if batch.error else ''}")
        note("Run the same command to go on.")
        return 1
    if batch.counts.completed == batch.counts.total:
        return 0
    note("Add --retry to run the unfinished topics again.")
    return PARTIAL_EXIT_CODE if batch.counts.completed or batch.counts.partial else 1
