"""Structured answers. The model lists flat values with their passages; code builds the object."""

import json
from typing import Any

from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, flow, shapes, verify
from citewell_worker.research.asking import NUMBERS, Asker, clip, shape
from citewell_worker.research.examine import Examiner, failed
from citewell_worker.research.grounding.check import check
from citewell_worker.research.library import Item, Library
from citewell_worker.research.prose import plain_line
from citewell_worker.research.ranking import in_reading_order, in_turn, rank
from citewell_worker.research.run import Run
from citewell_worker.research.state import DATA, Draft
from citewell_worker.text.terms import fold

_TEXT = {"type": "string"}
_SCHEMA = shape(values={"type": "array", "items": shape(path=_TEXT, value=_TEXT, passages=NUMBERS)})
_MOST_TOKENS = 12_000


async def data(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    asker = await Asker.of(attempt, job, "write")
    drafts = await _ask(asker) if asker.room else []

    def change(run: Run) -> None:
        mine = run.state.section(DATA)
        asker.settle(run, mine)
        mine.drafts = [draft.model_copy() for draft in drafts]
        verify.route(run, mine)

    return flow.outcome(attempt.step, change)


async def _ask(asker: Asker) -> list[Draft]:
    state = asker.job.state
    assert state.output_schema
    library = await Library.open(asker.attempt, state)
    fields = shapes.describe(state.output_schema)
    findings = in_turn(library.resolve(section.findings) for section in state.sections)
    by_field = rank(library.items, [f"{field} {state.title}" for field in fields], floor=0.5)[
        : 2 * len(fields)
    ]
    reply_tokens = min(asker.room // 3, 6000)
    values = {"topic": clip(state.topic, 200), "fields": clip("\n".join(fields), asker.room // 4)}
    space = min(_MOST_TOKENS, asker.space("data", reply_tokens, **values, passages=""))
    shown = in_reading_order(library.fit(in_turn([findings, by_field]), space))
    if not shown:
        return []
    reply = await asker.ask(
        "data", reply_tokens, _SCHEMA, about=shown, **values, passages=library.show(shown)
    )
    assert reply.data
    listed = {"/" + entry["path"].strip("/"): entry for entry in reply.data["values"]}
    found = {
        path: shapes.convert(state.output_schema, path, entry["value"]) for path, entry in listed.items()
    }
    drafts = []
    for path, value in found.items():
        if value is None:
            continue
        entry = listed[path]
        name = " ".join(part for part in path.split("/") if part and not part.isdigit()).replace("_", " ")
        about = f"{name} of {subject}" if (subject := _subject(path, found)) else name
        draft = Draft(text=plain_line(f"{about}: {entry['value']}"), target=[path, value])
        is_choice = isinstance(value, bool) or shapes.is_choice(state.output_schema, path)
        drafts.append(
            _examine(
                draft, is_choice, Examiner(state, library, shown), asking.numbered(entry["passages"], shown)
            )
        )
    return drafts


def _subject(path: str, found: dict[str, Any]) -> str:
    """A value in a list's item means something only beside the words that name that item."""
    parent = path.rpartition("/")[0]
    if not parent.rpartition("/")[2].isdigit():
        return ""
    beside = [value for other, value in found.items() if other != path and other.rpartition("/")[0] == parent]
    return " ".join([value for value in beside if isinstance(value, str) and len(value) <= 60][:3])


def _examine(draft: Draft, is_choice: bool, examiner: Examiner, cited: list[Item]) -> Draft:
    """A choice is worded by the schema, so only the judge can confirm it. Code checks any other value."""
    value: Any = draft.target[1]
    text = value if isinstance(value, str) else json.dumps(value)
    cited = cited or examiner.nearest(draft.text)
    evidence = [examiner.library.evidence(item) for item in cited]
    problem = None if is_choice else check(text, evidence).problem
    is_stated = fold(text) in fold(" ".join(evidence))
    if not cited or ("://" in text and not is_stated):
        problem = "No passage supports it."
    draft.cites = [examiner.narrow(draft.text, item) for item in cited]
    draft.strict = not is_choice and (is_stated or not isinstance(value, str))
    return failed(draft, problem) if problem else draft
