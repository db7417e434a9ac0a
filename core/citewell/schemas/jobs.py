from datetime import date, datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from citewell.schemas.common import Input, Problem, Schema
from citewell.schemas.options import Depth, Line


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    AWAITING_APPROVAL = "awaiting_approval"
    COMPLETED = "completed"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING, Status.AWAITING_APPROVAL)


class PlannedSection(Input):
    title: Line
    questions: list[Line] = Field([], max_length=20)
    queries: list[Line] = Field([], max_length=20)
    closing: bool = False
    """Compares or recommends, so it is written last, from the other sections."""


class Plan(Input):
    title: Line
    sections: list[PlannedSection] = Field(min_length=1, max_length=20)


class Approval(Input):
    plan: Plan | None = None
    """The plan as you edited it. Leave out to approve it unchanged."""


Stage = Literal["queued", "planning", "searching", "reading", "evaluating", "writing", "verifying", "done"]


class SectionProgress(Schema):
    id: int
    title: str
    stage: Stage
    round: int
    pages: int
    findings: int


class Progress(Schema):
    stage: Stage = "queued"
    percent: int = 0
    pages: int = 0
    sections: list[SectionProgress] = []
    waiting: str | None = None
    """What the job is waiting for, in words."""


class Spend(Schema):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars. Null where no price is known."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Usage(Spend):
    roles: dict[str, Spend] = {}


class Job(Schema):
    id: str
    topic: str
    depth: Depth
    status: Status
    progress: Progress
    usage: Usage
    error: Problem | None
    """Why the job failed, or what cut a partial one short."""
    plan: Plan | None
    parent: str | None
    batch_id: str | None
    metadata: dict[str, Any]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Source(Schema):
    id: int
    url: str
    title: str
    site: str
    kind: Literal["web", "document"]
    status: Literal["read", "skipped", "failed"]
    method: str | None
    """How it was read: `http`, `browser`, `cache`, a reader's name and so on."""
    reason: str | None
    """Why it was not read."""
    page_id: str | None
    section: int | None


class Finding(Schema):
    id: int
    section: int
    round: int
    page_id: str
    url: str
    title: str
    start: int
    end: int
    text: str


class Page(Schema):
    id: str
    url: str
    """A web address, or `document:` and the file's name."""
    title: str
    text: str
    published_at: date | None = None
    page_starts: list[int] = []
    """Where each page of a PDF begins in `text`."""
    fetched_at: datetime
