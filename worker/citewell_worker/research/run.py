"""A job as one step sees it: read for a handler, or locked for an outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from citewell.schemas.jobs import Progress, SectionProgress, Stage, Usage
from citewell.store import events, steps
from citewell.store.db import Tx, as_json
from citewell_worker.engine.contract import Step
from citewell_worker.research.depths import Limits, limits_of
from citewell_worker.research.state import Section, State

# Each stage as people see it, and how far through a section it is.
_SHOWN: dict[str, tuple[Stage, int]] = {
    "new": ("queued", 10),
    "search": ("searching", 15),
    "pick": ("searching", 25),
    "read": ("reading", 30),
    "compress": ("reading", 45),
    "evaluate": ("evaluating", 50),
    "write": ("writing", 60),
    "verify": ("verifying", 85),
    "repair": ("verifying", 90),
    "done": ("done", 95),
}


@dataclass
class Snapshot:
    state: State
    usage: Usage

    @cached_property
    def limits(self) -> Limits:
        return limits_of(self.state.options)


def snapshot(tx: Tx, job_id: str | None) -> Snapshot | None:
    """None for a job that has not started, has ended or is gone."""
    row = tx.first(
        """SELECT state, usage FROM jobs JOIN research_states ON job_id = id
           WHERE id = %s AND finished_at IS NULL""",
        (job_id,),
    )
    return Snapshot(State.model_validate_json(row["state"]), Usage(**row["usage"])) if row else None


class Run:
    """A locked job. Changes to `state`, and events, are stored by `save`."""

    def __init__(self, tx: Tx, step: Step, state: State) -> None:
        assert step.job_id
        self.tx, self.step, self.job_id, self.state = tx, step, step.job_id, state
        self._events: list[tuple[str, dict[str, Any]]] = []
        self._stages = {section.id: self._shown(section) for section in state.outline}

    @cached_property
    def limits(self) -> Limits:
        return limits_of(self.state.options)

    def set_options(self, **changes: Any) -> None:
        self.state.options = self.state.options.model_copy(update=changes)
        self.__dict__.pop("limits", None)

    def has_pages_left(self, count: int = 1) -> bool:
        return self.state.pages_taken + count <= self.limits.max_pages or not self.state.options.searches_web

    def emit(self, type: str, **data: Any) -> None:
        self._events.append((type, data))

    def add(self, stage: str, label: str = "", *, delay_seconds: float = 0, **input: Any) -> None:
        steps.add(
            self.tx,
            f"research.{stage}",
            input,
            owner=self.step.owner,
            job_id=self.job_id,
            priority=self.step.priority,
            label=label[:200],
            delay_seconds=delay_seconds,
        )

    def cancel(self, *stages: str) -> None:
        steps.cancel(self.tx, self.job_id, kinds=[f"research.{stage}" for stage in stages])

    def save(self, *, done: bool = False) -> None:
        for section in self.state.outline:
            if (stage := self._shown(section)) != self._stages.get(section.id, "queued"):
                self.emit(
                    "section.stage", section=section.id, title=section.title, stage=stage, round=section.round
                )
        progress = self._progress()
        if done:
            progress.stage, progress.percent = "done", 100
        self.tx.execute(
            """WITH saved AS (
                   INSERT INTO research_states VALUES (%(id)s, %(state)s)
                   ON CONFLICT (job_id) DO UPDATE SET state = excluded.state)
               UPDATE jobs SET progress = %(progress)s WHERE id = %(id)s""",
            {
                "id": self.job_id,
                "state": self.state.model_dump_json(exclude_defaults=True),
                "progress": as_json(progress),
            },
        )
        events.emit_all(self.tx, self.job_id, self._events)
        self._events = []

    @staticmethod
    def _shown(section: Section) -> Stage:
        return (
            "queued"
            if section.closing and not section.busy and section.stage == "write"
            else (_SHOWN[section.stage][0])
        )

    def _progress(self) -> Progress:
        state = self.state
        read = [source.section for source in state.sources.values() if source.status == "read"]
        stage: Stage = "planning"
        if state.phase in ("research", "report"):
            marks = [_SHOWN[section.stage] for section in state.body] or [_SHOWN["done"]]
            slowest = min(marks, key=lambda mark: mark[1])[0]
            stage = "writing" if slowest == "done" else slowest
            state.percent = max(state.percent, sum(mark[1] for mark in marks) // len(marks))
        sections = [
            SectionProgress(
                id=section.id,
                title=section.title,
                stage=self._shown(section),
                round=section.round,
                pages=read.count(section.id),
                findings=len(section.findings),
            )
            for section in state.outline
        ]
        return Progress(stage=stage, percent=max(state.percent, 3), pages=len(read), sections=sections)
