from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from citewell.schemas.common import Input, Problem, Schema
from citewell.schemas.jobs import Job, Spend
from citewell.schemas.options import Depth, JobOptions

Name = Annotated[str, StringConstraints(max_length=500)]
ExportFormat = Literal["xlsx", "csv", "jsonl", "zip"]


class BatchStatus(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


class Budget(Input):
    """For all the jobs of a batch together. The batch pauses when it is spent."""

    tokens: int | None = Field(None, ge=1, le=10**15)
    cost: float | None = Field(None, gt=0, le=10**9)
    """In US dollars."""


class Layout(Input):
    """Where the topics are in a table."""

    column: Name | None = None
    """The column that holds the topics. By default the only one, or one named like `topic` or `question`."""
    template: str | None = Field(None, max_length=10_000, examples=["Pricing of {company} in {country}"])
    """Makes each topic from the columns named in braces."""
    sheet: Name | None = None
    """The sheet of a workbook."""
    header: bool | None = None
    """Whether a row names the columns. Without one they are A, B, C and so on."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.column and self.template:
            raise ValueError("give `column` or `template`, not both")
        return self


class BatchOptions(JobOptions, Layout):
    """The job options hold for each job, but `webhook_url` is told of the batch alone."""

    name: Name = ""
    budget: Budget = Budget()
    dry_run: bool = False
    """Start nothing: show the topics and what they would cost."""

    @model_validator(mode="after")
    def _unattended(self) -> Self:
        if self.confirm:
            raise ValueError("`confirm` is for single jobs: a batch runs unattended")
        return self


class BatchRequest(BatchOptions):
    topics: list[Any] | None = Field(None, examples=[["Home battery prices", "Heat pump subsidies"]])
    """Topics, or objects whose keys are the columns."""
    text: str | None = None
    """In place of `topics`: a topic a line, or a table pasted from a spreadsheet."""

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if (self.topics is None) == (self.text is None):
            raise ValueError("give either `topics` or `text`")
        return self


class Resumption(Input):
    budget: Budget | None = None
    """Replaces the budget. It counts what is already spent."""


class Retry(Resumption):
    statuses: list[Literal["failed", "partial", "cancelled"]] = Field(["failed", "partial"], min_length=1)


class Skipped(Schema):
    row: int
    """The line of the file, the row of the sheet or the item of the list, from 1."""
    reason: str


class Columns(Schema):
    columns: list[str]
    rows: list[list[str]]
    """The first few."""
    sheets: list[str]


class Estimate(Schema):
    tokens: int
    cost: float | None
    """In US dollars. Null where no price is known."""
    basis: Literal["history", "typical", "no_model"]
    """Your own recent jobs of this depth, or else a typical job."""


class Preview(Schema):
    total: int
    topics: list[str]
    columns: list[str]
    column: str | None
    duplicates: int
    """Topics that repeat an earlier one. Each is researched."""
    skipped: list[Skipped]
    notes: list[str]
    estimate: Estimate


class BatchCounts(Schema):
    total: int
    queued: int = 0
    running: int = 0
    completed: int = 0
    partial: int = 0
    failed: int = 0
    cancelled: int = 0

    @property
    def ended(self) -> int:
        return self.total - self.queued - self.running


class Batch(Schema):
    id: str
    name: str
    status: BatchStatus
    """`completed` when every job has ended, however it did: see `counts`."""
    depth: Depth
    format: Literal["report", "sections"]
    counts: BatchCounts
    usage: Spend
    budget: Budget
    seconds_left: int | None
    """Null until a job has ended, and unless the batch is running."""
    error: Problem | None
    """Why the batch paused itself."""
    columns: list[str]
    skipped: list[Skipped]
    """The first 100 rows of the input that gave no topic."""
    notes: list[str]
    metadata: dict[str, Any]
    created_at: datetime
    finished_at: datetime | None


class BatchJob(Job):
    position: int
    """Among the batch's topics, from 1."""
    input: dict[str, str]
    answer: str | None
    """The start of the report's opening answer."""


class WebhookSecret(Schema):
    secret: str
