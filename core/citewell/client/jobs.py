"""Jobs and their results."""

import uuid
import warnings
from collections.abc import AsyncGenerator
from typing import Literal, Unpack

from citewell.client.documents import Documents, Paths
from citewell.client.errors import JobFailed
from citewell.client.options import Options, as_body
from citewell.client.transport import route
from citewell.errors import Invalid
from citewell.schemas.common import Event
from citewell.schemas.jobs import Finding, Job, Page, Plan, Source, Status
from citewell.schemas.report import Report, Research
from citewell.schemas.steps import StepView

Format = Literal["json", "md", "html", "pdf", "docx", "sections"]


def once(idempotency_key: str | None) -> dict[str, str]:
    """Lets a submission be sent again, when its reply is lost, without starting the work twice."""
    return {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}


class Jobs(Documents):
    async def research(
        self, topic: str, *, files: Paths = (), timeout: float | None = None, **options: Unpack[Options]
    ) -> Report:
        """Submits a job and returns its report. Raises `JobFailed`, and warns if the report is partial."""
        if options.get("confirm") or options.get("format") == "sections":
            raise Invalid("For `confirm` or `format`, use `submit` and `wait`.")
        job = await self.submit(topic, files=files, **options)
        job = await self.wait(job.id, timeout=timeout)
        if job.status not in (Status.COMPLETED, Status.PARTIAL):
            raise JobFailed(job)
        if job.error:
            warnings.warn(f"The report of {job.id} is partial: {job.error.message}", stacklevel=2)
        return await self.report(job.id)

    async def submit(
        self, topic: str, *, files: Paths = (), idempotency_key: str | None = None, **options: Unpack[Options]
    ) -> Job:
        """Starts a job. `files` are files and folders on this machine, uploaded for this job alone."""
        if uploaded := await self.upload(files, temporary=True):
            options["documents"] = [*options.get("documents", []), *(document.id for document in uploaded)]
        body = {"topic": topic, **as_body(options)}
        return await self._call(Job, "POST", route("jobs"), json=body, headers=once(idempotency_key))

    async def job(self, job_id: str) -> Job:
        return await self._call(Job, "GET", route("jobs", job_id))

    def jobs(
        self, *, status: Status | str | None = None, search: str | None = None, batched: bool | None = None
    ) -> AsyncGenerator[Job]:
        """Newest first."""
        return self._list(Job, route("jobs"), status=status, search=search, batched=batched)

    async def wait(self, job_id: str, *, timeout: float | None = None) -> Job:
        """Returns when the job has ended or needs approval. After `TimedOut`, the job goes on."""
        return await self._poll(Job, route("jobs", job_id), ("queued", "running"), timeout)

    def watch(self, job_id: str, *, after: int = 0) -> AsyncGenerator[Event]:
        """Every event after number `after`, then live until the job ends. Reconnects by itself."""
        return self._follow(route("jobs", job_id), after)

    async def approve(self, job_id: str, plan: Plan | None = None) -> Job:
        """Lets a job submitted with `confirm` go on, with its own plan or your edit of it."""
        return await self._call(Job, "POST", route("jobs", job_id, "approve"), json={"plan": plan})

    async def cancel(self, job_id: str) -> Job:
        return await self._call(Job, "POST", route("jobs", job_id, "cancel"), repeatable=True)

    async def finish(self, job_id: str) -> Job:
        """Has a running job write now, from what it has found."""
        return await self._call(Job, "POST", route("jobs", job_id, "finish"))

    async def retry(self, job_id: str) -> Job:
        """Runs a failed or partial job again from its last good steps."""
        return await self._call(Job, "POST", route("jobs", job_id, "retry"))

    async def delete(self, job_id: str) -> None:
        await self.request("DELETE", route("jobs", job_id))

    async def report(self, job_id: str) -> Report:
        return Report.model_validate_json(await self.export(job_id, "json"))

    async def export(self, job_id: str, format: Format) -> bytes:
        """The report as a file."""
        return (await self.request("GET", route("jobs", job_id, "report"), params={"format": format})).content

    async def share(self, job_id: str) -> str:
        """A link that shows anyone the report and its quoted passages."""
        return str(
            (await self.request("POST", route("jobs", job_id, "share"), repeatable=True)).json()["url"]
        )

    async def unshare(self, job_id: str) -> None:
        await self.request("DELETE", route("jobs", job_id, "share"), repeatable=True)

    async def sections(self, job_id: str, *, raw_content: bool = False) -> Research:
        """What the job found, by section, without prose."""
        params = {"format": "sections", "raw_content": raw_content}
        return await self._call(Research, "GET", route("jobs", job_id, "report"), params=params)

    def sources(self, job_id: str) -> AsyncGenerator[Source]:
        return self._list(Source, route("jobs", job_id, "sources"))

    def findings(self, job_id: str) -> AsyncGenerator[Finding]:
        return self._list(Finding, route("jobs", job_id, "findings"))

    def steps(self, job_id: str) -> AsyncGenerator[StepView]:
        return self._list(StepView, route("jobs", job_id, "steps"))

    async def page(self, page_id: str) -> Page:
        """The stored text that citations point into."""
        return await self._call(Page, "GET", route("pages", page_id))
