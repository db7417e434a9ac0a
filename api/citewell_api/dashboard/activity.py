"""A job's events, sorted into what each section has done."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from citewell.schemas.common import Event
from citewell.schemas.jobs import Job

SHOWN_OF_EACH = 12
"""Events of one type that a section shows. The log has them all."""


@dataclass
class Activity:
    id: int | None
    """Null for the search of the question itself, and 0 for the opening answer."""
    title: str = ""
    stage: str | None = None
    round: int = 0
    pages: int = 0
    findings: int = 0
    dropped: bool = False
    events: defaultdict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    totals: Counter[str] = field(default_factory=Counter)

    def of(self, *types: str) -> list[Event]:
        return sorted((event for type in types for event in self.events[type]), key=lambda event: event.seq)

    def more(self, *types: str) -> int:
        return sum(self.totals[type] - len(self.events[type]) for type in types)


def by_section(job: Job, events: list[tuple[Event, int]]) -> list[Activity]:
    sections: dict[int | None, Activity] = {
        section.id: Activity(**section.model_dump()) for section in job.progress.sections
    }
    for event, total in events:
        if "section" in event.data:
            section = sections.setdefault(event.data["section"], Activity(event.data["section"]))
            section.events[event.type].append(event)
            section.totals[event.type] = total
            if event.type.startswith("section."):
                section.title = section.title or event.data.get("title", "")
                section.dropped |= event.type == "section.dropped"
    # In the order of the work: the answer is written last.
    return sorted(sections.values(), key=lambda section: (section.id == 0, section.id or 0))
