"""Write: a section from its findings, or the opening and closing from the verified claims."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from citewell.phrases import say
from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, digest, flow, prose, verify
from citewell_worker.research.asking import Asker, clip
from citewell_worker.research.compress import queries_of
from citewell_worker.research.examine import Examiner
from citewell_worker.research.library import Item, Library, material
from citewell_worker.research.ranking import in_reading_order, in_turn, rank
from citewell_worker.research.run import Run, Snapshot
from citewell_worker.research.state import OPENING, Section, Span, State
from citewell_worker.text.ranking import Index
from citewell_worker.text.terms import count_tokens, terms, to_script

_NARROW_WORDS = 150
_BORROWED = 2
"""The best of other sections' findings that a section is also shown."""
_CHARACTERS_A_WORD = 1.6


@dataclass
class Material:
    text: str
    numbered: list[list[Span]]
    """What each number in the text cites."""
    items: list[Item]


async def write(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    state, section = job.state, job.state.section(attempt.step.input["section"])
    library = await Library.open(
        attempt, state, (span.page_id for other in state.sections for span in other.findings)
    )
    asker = await Asker.of(attempt, job, "write")
    items, words = _findings(state, section, library), words_for(job, section)
    written, cut_off = None, False
    if asker.room and items:
        written, cut_off = await _ask(asker, section, library, items, words)
    if written and _only_copies(written):
        written = None
    passages = [] if section.closing or (written and written.gaps and not written.drafts) else items
    # In place of a whole report the passages are as long as it would be; in place of a section, a few do.
    room = 200 if section.id == OPENING else 500 if written else max(400, words)
    shown = library.fit(digest.quotable(state, section, library, passages), room) or passages[:1]

    def change(run: Run) -> None:
        mine = run.state.section(section.id)
        asker.settle(run, mine)
        mine.passages = [item.span for item in shown]
        if written:
            mine.drafts = [draft.model_copy() for draft in written.drafts]
        # Those who sum up see only part of the evidence, so the gaps that count are the sections' own.
        if written and (section in state.body or not written.drafts):
            mine.gaps = [to_script(gap, state.language) for gap in written.gaps]
        if cut_off and state.scope == "complete":
            mine.gaps.append(say("gap.cut_off", state.language, title=section.title or state.title))
        verify.route(run, mine)

    return flow.outcome(attempt.step, change)


def words_for(job: Snapshot, section: Section) -> int:
    state = job.state
    total = job.limits.words
    if state.scope == "narrow" and not state.options.words:
        total = _NARROW_WORDS * len(state.outline)
    if state.is_single:
        return total
    opening = max(30, min(total // 5, 250))
    return opening if section.id == OPENING else max(30, (total - opening) // len(state.outline))


def _findings(state: State, section: Section, library: Library) -> list[Item]:
    """The section's own, best first, with the few of the others' that suit it better than most of those."""
    own = library.resolve(section.findings)
    if state.is_single:
        return in_turn([own, library.resolve(state.section(OPENING).findings)])
    if section.id == OPENING or state.options.depth == "quick":
        return own if own or not section.closing else library.resolve(state.section(OPENING).findings)
    everyones = library.resolve(span for other in state.sections for span in other.findings)
    best = rank(everyones, [*queries_of(state, section), *section.questions], floor=0.5)[:_BORROWED]
    return list(dict.fromkeys([*best, *own])) if own or not section.closing else everyones


def _only_copies(written: prose.Prose) -> bool:
    """A weak model may cite nothing and copy out whatever came first. The best passages do better."""
    sound = [draft for draft in written.drafts if draft.verdict != "failed"]
    copied = sum(draft.verbatim and draft.kind == "paragraph" for draft in sound)
    return not written.has_citations and copied > max(2, len(sound) // 2)


async def _ask(
    asker: Asker, section: Section, library: Library, items: list[Item], words: int
) -> tuple[prose.Prose, bool]:
    state = asker.job.state
    is_answer = section.id == OPENING or state.is_single
    is_complete = state.scope == "complete" and section in state.body and not state.options.words
    name = "write_answer" if is_answer else "write_closing" if section.closing else "write_section"
    reply_tokens = min(asker.room * 2 // 5, 8000 if is_complete else 300 + 3 * words)
    words = min(words, reply_tokens // 2)
    length = (
        f"{int(words * _CHARACTERS_A_WORD)} characters"
        if state.language[:2] in ("zh", "ja")
        else f"{words} words"
    )
    values: dict[str, Any] = {
        "rules": asking.fill("write_rules", language=asking.language_name(state.language))[0],
        "today": datetime.now(UTC).date().isoformat(),
        "topic": clip(state.topic, asker.room // 10),
        "context": clip(" / ".join(_earlier(state)), asker.room // 20),
        "instructions": clip(state.options.instructions or "", asker.room // 16),
        "outline": clip("; ".join(other.title for other in state.outline if other is not section), 120),
        "section": section.title,
        "questions": clip(
            " ".join(question for question in section.questions if state.topic not in question), 200
        ),
        "length": asking.fill("length_complete")[0]
        if is_complete
        else f"about {length}, or less if the evidence is thin",
    }
    space = asker.space(name, reply_tokens, **values, passages="")
    if flow.is_written_last(state, section):
        given = _claims_and_passages(state, section, library, items, space)
    else:
        shown = in_reading_order(library.fit(items, space))
        given = Material(library.show(shown), [[item.span] for item in shown], shown)
    if not given.numbered:
        return prose.Prose(), False
    reply = await asker.ask(name, reply_tokens, about=given.items, **values, passages=given.text)
    text = reply.text
    # A model that copies a passage may copy the heading that it was shown with.
    for heading in {item.heading for item in given.items if item.heading}:
        text = re.sub(rf"(^|\] )\({re.escape(heading)}\)", r"\1", text, flags=re.MULTILINE)
    written = prose.read(text, given.numbered)
    if reply.cut_off and written.drafts and not written.drafts[-1].cites:
        written.drafts.pop()
    examiner = Examiner(state, library, given.items, section.title)
    written.drafts = [examiner.examine(draft) for draft in written.drafts]
    if not written.has_citations:
        for draft in written.drafts:
            draft.strict = draft.strict and examiner.follows_word_order(draft)
    return written, reply.cut_off or (is_complete and len(given.items) < len(items))


def _earlier(state: State) -> list[str]:
    asked = [turn.content for turn in state.options.history if turn.role == "user"]
    return list(dict.fromkeys([*state.earlier, *asked]))[-3:]


def _claims_and_passages(
    state: State, section: Section, library: Library, items: list[Item], space: int
) -> Material:
    """The verified claims, and a few passages on the topic itself in case the sections missed the point."""
    extra = in_reading_order(library.fit(items, min(space // 3, 700))) if section.id == OPENING else []
    space -= sum(item.tokens + 20 for item in extra) + sum(
        count_tokens(other.title) + 2 for other in state.body
    )
    claims = [(other, draft) for other in state.body for draft in other.drafts if state.stands(draft)]
    scores = Index([terms(draft.text) for _, draft in claims]).scores(terms(f"{state.topic} {section.title}"))
    chosen = []
    for place in sorted(range(len(claims)), key=lambda place: -scores[place]):
        if (space := space - count_tokens(claims[place][1].spoken) - 4) < 0:
            break
        chosen.append(place)
    lines, numbered, title = [], [], None
    for other, draft in (claims[place] for place in sorted(chosen)):
        if other.title != title:
            lines.append(f"\n# {(title := other.title)}")
        numbered.append(draft.cites)
        lines.append(f"[{len(numbered)}] {material(draft.spoken)}")
    lines.append(f"\n{library.show(extra, len(numbered) + 1)}")
    numbered += [[item.span] for item in extra]
    return Material(
        "\n".join(lines).strip(), numbered, library.resolve(span for spans in numbered for span in spans)
    )
