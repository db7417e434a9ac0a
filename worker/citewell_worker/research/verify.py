"""The second half of verification: a model judges what is not verbatim, and is itself put to the test."""

import random
import re
from dataclasses import dataclass
from itertools import groupby

from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, flow
from citewell_worker.research.asking import NUMBERS, Asker, clip, shape
from citewell_worker.research.grounding.check import plant
from citewell_worker.research.library import Item, Library, material
from citewell_worker.research.ranking import in_reading_order
from citewell_worker.research.run import Run
from citewell_worker.research.state import OPENING, Draft, Section, State
from citewell_worker.text.ranking import similarity
from citewell_worker.text.terms import count_tokens, terms

_SCHEMA = shape(contradicted=NUMBERS, not_stated=NUMBERS)
_REASONS = {
    "contradicted": "The cited passages say otherwise.",
    "not_stated": "The cited passages do not state it.",
}
UNTRUSTED = "Its wording is too far from the cited passages to confirm without a reliable judge."
_REPEAT = 0.75
_PLANTED = 2
_PLANTED_TOKENS = 300
_MOST_CLAIMS = 40
"""A judge grows careless over a longer list."""


@dataclass
class Judgement:
    faults: dict[int, str]
    """Reasons, by position among the section's drafts."""
    trusted: bool


async def verify(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    state, section = job.state, job.state.section(attempt.step.input["section"])
    waiting = {place: draft for place, draft in enumerate(section.drafts) if draft.verdict == "unjudged"}
    library = await Library.open(
        attempt, state, (span.page_id for draft in waiting.values() for span in draft.cites)
    )
    asker = await Asker.of(attempt, job, "verify")
    topic = clip(state.question, 100)
    space = asker.space("verify", 200, topic=topic, passages="", claims="") - _PLANTED_TOKENS
    batch = _batch(waiting, library, space)
    judgement = await _judge(asker, library, batch, topic) if batch else None
    # A claim whose passages the judge has no room for is left to the overlap rule.
    decided = batch or (dict([next(iter(waiting.items()))]) if asker.room and waiting else waiting)

    def change(run: Run) -> None:
        mine = run.state.section(section.id)
        asker.settle(run, mine)
        if judgement:
            run.state.judge_calls += 1
            run.state.judge_misses += not judgement.trusted
        for place in decided:
            draft = mine.drafts[place]
            if judgement and judgement.trusted:
                draft.reason = judgement.faults.get(place, "")
            elif not draft.strict:
                draft.reason = UNTRUSTED
            draft.verdict = "failed" if draft.reason else "kept"
        route(run, mine)

    return flow.outcome(attempt.step, change)


def route(run: Run, section: Section) -> None:
    """Sends a section on: to the judge, to be mended once, or to its end."""
    state, verdicts = run.state, [draft.verdict for draft in section.drafts]
    is_prose = section.id >= OPENING
    if "unjudged" in verdicts:
        section.go("verify")
    elif "failed" in verdicts and is_prose and not section.repaired and state.trusts_judge:
        section.repaired = True
        section.go("repair")
    else:
        if section in state.body:
            _drop_repeats(state, section)
        section.go("done")
        kept = [draft for draft in section.drafts if state.stands(draft)]
        if is_prose and section.drafts:
            inference = sum(draft.inference for draft in kept)
            run.emit(
                "section.verified",
                section=section.id,
                title=section.title or state.title,
                text=_as_text(kept),
                supported=len(kept) - inference,
                inference=inference,
                removed=len(section.drafts) - len(kept),
            )


def _drop_repeats(state: State, section: Section) -> None:
    """Sections written side by side may say the same thing from the same sentence."""
    said = [
        draft
        for other in state.body
        if other.stage == "done"
        for draft in other.drafts
        if state.stands(draft)
    ]

    def repeats(draft: Draft, other: Draft) -> bool:
        return (
            not set(draft.cites).isdisjoint(other.cites)
            and similarity(terms(draft.text), terms(other.text)) > _REPEAT
            and set(re.findall(r"\d+", draft.text)) <= set(re.findall(r"\d+", other.text))
        )

    new = [
        draft
        for draft in section.drafts
        if draft.cells or draft.verdict != "kept" or not any(repeats(draft, other) for other in said)
    ]
    if len(new) < len(section.drafts):
        # What it had to say is in the report, so it needs no passages in its place.
        section.drafts, section.passages, section.repeated = new, [], True


def _as_text(drafts: list[Draft]) -> str:
    blocks = (list(run) for _, run in groupby(drafts, key=lambda draft: draft.block))
    return "\n\n".join(
        (" " if block[0].kind == "paragraph" else "\n").join(draft.spoken for draft in block)
        for block in blocks
    )


def _batch(waiting: dict[int, Draft], library: Library, space: int) -> dict[int, Draft]:
    """The first claims that fit in one call, with their passages."""
    batch: dict[int, Draft] = {}
    shown: set[Item] = set()
    for place, draft in waiting.items():
        items = library.resolve(draft.cites)
        new = [item for item in items if item not in shown]
        space -= (
            count_tokens(draft.spoken) + 20 + sum(count_tokens(library.evidence(item)) + 4 for item in new)
        )
        if space < 0 or len(batch) == _MOST_CLAIMS or not items:
            break
        batch[place] = draft
        shown.update(new)
    return batch


async def _judge(asker: Asker, library: Library, batch: dict[int, Draft], topic: str) -> Judgement:
    shown = in_reading_order(library.resolve(span for draft in batch.values() for span in draft.cites))
    chance = random.Random(asker.attempt.step.id)
    entries: list[tuple[int | None, Draft]] = list(batch.items())
    planted = _planted(shown, chance)
    for draft in planted:
        entries.insert(chance.randint(0, len(entries)), (None, draft))
    lines = []
    for number, (_, draft) in enumerate(entries, 1):
        cites = "".join(f"[{shown.index(item) + 1}]" for item in library.resolve(draft.cites))
        notes = " (inference)" if draft.inference else ""
        notes += f" (check: {', '.join(draft.doubts)})" if draft.doubts else ""
        lines.append(f"Claim {number}: {material(draft.spoken)} {cites}{notes}")
    reply = await asker.ask(
        "verify", 200, _SCHEMA, topic=topic, passages=library.show(shown), claims="\n".join(lines)
    )
    assert reply.data
    faults, caught = {}, set()
    for name, reason in _REASONS.items():
        for place, draft in asking.numbered(reply.data[name], entries):
            if place is None:
                caught.add(draft.text)
            else:
                faults[place] = reason
    # Rejecting everything catches the planted claims too, and shows nothing.
    plain = [place for place, draft in batch.items() if draft.strict]
    rejects_all = len(plain) > 1 and all(place in faults for place in plain)
    # A model that lists numbers at random may hit the planted ones, but soon repeats or invents one.
    named = [number for name in _REASONS for number in reply.data[name]]
    guesses = len(asking.numbered(named, entries)) < len(named)
    return Judgement(
        faults, trusted=bool(planted) and len(caught) == len(planted) and not (rejects_all or guesses)
    )


def _planted(shown: list[Item], chance: random.Random) -> list[Draft]:
    """False claims made from the very passages that the judge is shown."""
    planted: dict[str, Draft] = {}
    for item in chance.sample(shown * _PLANTED, len(shown) * _PLANTED):
        text = plant(material(item.text), chance.randrange(2**32))
        if text and count_tokens(text) <= _PLANTED_TOKENS // _PLANTED:
            planted[text] = Draft(text=text, cites=[item.span])
        if len(planted) == 3 * _PLANTED:
            break
    # In a long sentence even a good judge may overlook a small change.
    return [planted[text] for text in sorted(planted, key=count_tokens)[:_PLANTED]]
