"""Lists of topics."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, Unpack

from pydantic_core import to_json

from citewell.client.jobs import Jobs, once
from citewell.client.options import Options, as_body
from citewell.client.transport import route
from citewell.schemas.batches import Batch, BatchJob, Budget, ExportFormat, Preview
from citewell.schemas.common import Event
from citewell.schemas.jobs import Status

Topics = Iterable[str | Mapping[str, Any]] | str | os.PathLike[str]
Answer = TypeVar("Answer", Batch, Preview)


class BatchOptions(Options, total=False):
    name: str
    budget: Budget | Mapping[str, float]
    column: str | None
    template: str | None
    sheet: str | None
    header: bool | None


class Batches(Jobs):
    async def submit_batch(
        self, topics: Topics, *, idempotency_key: str | None = None, **options: Unpack[BatchOptions]
    ) -> Batch:
        """`topics` is a list of topics or of rows, or the path of a TXT, CSV, XLSX, JSON or JSONL file."""
        return await self._send_topics(Batch, topics, as_body(options), idempotency_key)

    async def preview_batch(self, topics: Topics, **options: Unpack[BatchOptions]) -> Preview:
        """The topics that `submit_batch` would research, and an estimate of the cost. Starts nothing."""
        return await self._send_topics(Preview, topics, as_body(options) | {"dry_run": True}, None)

    async def _send_topics(
        self, kind: type[Answer], topics: Topics, options: dict[str, Any], key: str | None
    ) -> Answer:
        if not isinstance(topics, str | os.PathLike):
            body = {"topics": list(topics), **options}
            return await self._call(kind, "POST", route("batches"), json=body, headers=once(key))
        path = Path(topics).expanduser()
        files = {"file": (path.name, await asyncio.to_thread(path.read_bytes))}
        data = {"options": to_json(options).decode()}
        return await self._call(
            kind, "POST", route("batches", "upload"), files=files, data=data, headers=once(key)
        )

    async def batch(self, batch_id: str) -> Batch:
        return await self._call(Batch, "GET", route("batches", batch_id))

    def batches(self) -> AsyncGenerator[Batch]:
        """Newest first."""
        return self._list(Batch, route("batches"))

    async def wait_batch(self, batch_id: str, *, timeout: float | None = None) -> Batch:
        """Returns when the batch has ended or is paused. After `TimedOut`, the batch goes on."""
        return await self._poll(Batch, route("batches", batch_id), ("running",), timeout)

    def watch_batch(self, batch_id: str, *, after: int = 0) -> AsyncGenerator[Event]:
        """Like `watch`. It stays open through a pause."""
        return self._follow(route("batches", batch_id), after)

    def batch_jobs(self, batch_id: str, *, status: Status | str | None = None) -> AsyncGenerator[BatchJob]:
        """In input order."""
        return self._list(BatchJob, route("batches", batch_id, "jobs"), status=status)

    async def export_batch(self, batch_id: str, format: ExportFormat = "xlsx") -> bytes:
        path = route("batches", batch_id, "export")
        return (await self.request("GET", path, params={"format": format})).content

    async def pause_batch(self, batch_id: str) -> Batch:
        return await self._call(Batch, "POST", route("batches", batch_id, "pause"))

    async def resume_batch(
        self, batch_id: str, *, budget: Budget | Mapping[str, float] | None = None
    ) -> Batch:
        return await self._call(Batch, "POST", route("batches", batch_id, "resume"), json={"budget": budget})

    async def cancel_batch(self, batch_id: str) -> Batch:
        return await self._call(Batch, "POST", route("batches", batch_id, "cancel"))

    async def retry_batch(
        self,
        batch_id: str,
        *,
        statuses: Iterable[str] = ("failed", "partial"),
        budget: Budget | Mapping[str, float] | None = None,
    ) -> Batch:
        body = {"statuses": list(statuses), "budget": budget}
        return await self._call(Batch, "POST", route("batches", batch_id, "retry"), json=body)

    async def delete_batch(self, batch_id: str) -> None:
        await self.request("DELETE", route("batches", batch_id))

    async def webhook_secret(self) -> str:
        """Verifies the webhooks of this key's jobs and batches."""
        return str((await self.request("GET", route("webhooks", "secret"))).json()["secret"])
