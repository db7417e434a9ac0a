"""Where a job's research stands. It is stored whole after every step, so it holds spans, not page text."""

from datetime import date
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from citewell.schemas.common import Problem
from citewell.schemas.options import JobOptions

# Parts of the work that pass through the same stages as the outline's sections, whose ids start at 1.
OPENING, EDIT, DATA = 0, -1, -2

Stage = Literal[
    "new", "search", "pick", "read", "compress", "evaluate", "write", "verify", "repair", "done", "dropped"
]
GATHERING = ("new", "search", "pick", "read", "compress", "evaluate")
BlockKind = Literal["paragraph", "list", "numbered", "table", "quote", "code"]


class Span(NamedTuple):
    page_id: str
    start: int
    end: int


class Candidate(BaseModel):
    """A search hit or a link that a section may read."""

    url: str
    title: str = ""
    snippet: str = ""
    score: float = 0
    published_at: date | None = None
    page_id: str | None = None
    """Set when the provider gave the whole text."""


class Source(BaseModel):
    url: str
    title: str
    kind: Literal["web", "document", "snippet"] = "web"
    status: Literal["pending", "late", "read", "skipped", "failed"] = "pending"
    page_id: str | None = None
    """Set only while its text may be used as evidence."""
    published_at: date | None = None
    promise: float = 0
    """The search's score, from 0 to 1."""
    section: int = OPENING
    given: bool = False
    """By the user, so it is waited for, and no rule leaves it out."""
    inherited: bool = False
    """From the parent job, so it is not counted against this one's pages."""
    unfinished: bool = True
    """Its fetch has neither brought a page nor failed."""
    picked: bool = False
    """By the model, under the user's source rules."""


class Draft(BaseModel):
    """A claim on its way through verification."""

    text: str
    cites: list[Span] = []
    inference: bool = False
    block: int = 0
    kind: BlockKind = "paragraph"
    cells: list[str] | None = None
    header: list[str] = []
    verdict: Literal["unjudged", "kept", "failed"] = "unjudged"
    reason: str = ""
    verbatim: bool = False
    strict: bool | None = None
    """What the overlap rule says, for when the judge is not trusted."""
    doubts: list[str] = []
    """Names and figures that code could not confirm: they may be translated, derived or misplaced."""
    target: Any = None
    """What an edit changes, or where a value goes in the data."""

    @property
    def spoken(self) -> str:
        """On one line, with a row's cells named, so that it can be understood alone."""
        if self.cells:
            return "; ".join(f"{name}: {cell}" for name, cell in zip(self.header, self.cells, strict=False))
        return " ".join(self.text.split())


class Section(BaseModel):
    id: int
    title: str
    questions: list[str] = []
    closing: bool = False
    required: bool = False
    stage: Stage = "new"
    busy: bool = False
    """The step for its stage is queued."""
    round: int = 0
    queries: list[str] = []
    """Of every round so far."""
    next_queries: list[str] = []
    open_questions: list[str] = []
    """What this round looks for."""
    searches: int = 0
    """Still under way."""
    searched: bool = False
    """A provider has answered."""
    candidates: list[Candidate] = []
    awaited: list[str] = []
    """Keys of `State.sources`."""
    best: list[str] = []
    """Those of `awaited` that are waited for to the deadline."""
    judged: list[tuple[str, int]] = []
    findings: list[Span] = []
    drafts: list[Draft] = []
    gaps: list[str] = []
    repaired: bool = False
    repeated: bool = False
    """Some of its claims were dropped because another section had made them."""
    passages: list[Span] = []
    """Shown as they stand if nothing written survives."""
    redo: Stage | None = None
    """The first stage that failed or was cut short, where a retry takes it up."""
    error: Problem | None = None

    def go(self, stage: Stage) -> None:
        self.stage, self.busy = stage, False

    def fell_short(self) -> None:
        self.redo = self.redo or ("new" if self.stage == "search" else self.stage)


class State(BaseModel):
    topic: str
    options: JobOptions
    """The job's own, with what the planner read in the user's words."""
    output_schema: dict[str, Any] | None = None
    language: str
    title: str
    chains: list[list[str]] = []
    """Where each query goes. A chain is a step, which tries its providers in order."""
    has_model: bool = False
    phase: Literal["plan", "approval", "research", "report"] = "plan"
    planning: bool = False
    """The plan step is queued."""
    planned_without_model: bool = False
    scope: Literal["narrow", "normal", "complete"] = "normal"
    source_rule: str = ""
    earlier: list[str] = []
    """The topics of the jobs that this one follows."""
    sections: list[Section] = []
    sources: dict[str, Source] = {}
    """By canonical address."""
    first_hits: list[Candidate] = []
    """Of the raw topic."""
    used_queries: list[str] = []
    notes: list[str] = []
    """What the reader should know was not read, such as a PDF's scanned pages."""
    broken_roles: list[str] = []
    judge_calls: int = 0
    judge_misses: int = 0
    hurry: Literal["no", "write", "stop"] = "no"
    """`write` gathers no more evidence; `stop` also makes no more model calls."""
    cut_short: Problem | None = None
    percent: int = 0

    def section(self, id: int) -> Section:
        return next(section for section in self.sections if section.id == id)

    @property
    def question(self) -> str:
        """The topic, made to stand alone where it is a later turn, such as "and its price?"."""
        is_later = (self.earlier or self.options.history) and self.title not in self.topic
        return f"{self.topic} ({self.title})" if is_later else self.topic

    @property
    def outline(self) -> list[Section]:
        return [section for section in self.sections if section.id > 0 and section.stage != "dropped"]

    @property
    def body(self) -> list[Section]:
        """The sections that gather evidence."""
        return [section for section in self.outline if not section.closing]

    @property
    def is_single(self) -> bool:
        """The only section is the answer, so it needs neither a heading nor an opening."""
        return len(self.outline) == 1 and not self.outline[0].required

    @property
    def evidence(self) -> dict[str, Source]:
        """The sources that may be cited, by page id."""
        return {
            source.page_id: source
            for source in self.sources.values()
            if source.page_id
            and (source.picked or source.given or source.kind == "document" or not self.source_rule)
        }

    @property
    def pages_taken(self) -> int:
        """Web pages read or on their way."""
        return sum(
            source.kind == "web" and source.status in ("pending", "late", "read") and not source.inherited
            for source in self.sources.values()
        )

    @property
    def has_private_material(self) -> bool:
        given = self.options.documents or self.options.collections
        asks_dify = any(chain[0].startswith("dify") for chain in self.chains)
        return bool(given) or asks_dify or any(source.kind == "document" for source in self.sources.values())

    @property
    def trusts_judge(self) -> bool:
        """One miss costs only that call; a judge that misses half the time is trusted for none."""
        return self.judge_misses * 2 < self.judge_calls or not self.judge_misses

    def stands(self, draft: Draft) -> bool:
        """Whether a claim may be shown. A judge found unreliable later loses its earlier approvals too."""
        return draft.verdict == "kept" and bool(draft.verbatim or draft.strict or self.trusts_judge)

    def cut(self, problem: Problem | None) -> None:
        self.cut_short = self.cut_short or problem
