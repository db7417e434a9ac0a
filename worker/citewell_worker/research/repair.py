"""Repair: the writer gets one chance to bring each failed claim within its evidence."""

from typing import Any

from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, flow, prose, verify
from citewell_worker.research.asking import Asker, shape
from citewell_worker.research.examine import Examiner
from citewell_worker.research.library import Library, material
from citewell_worker.research.ranking import in_reading_order, in_turn
from citewell_worker.research.run import Run
from citewell_worker.research.state import Draft, Section
from citewell_worker.text.terms import count_tokens

_SCHEMA = shape(claims={"type": "array", "items": shape(number={"type": "integer"}, text={"type": "string"})})
_MOST_CLAIMS = 12


async def repair(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    section = job.state.section(attempt.step.input["section"])
    asker = await Asker.of(attempt, job, "write")
    mended = await _ask(asker, section) if asker.room else {}

    def change(run: Run) -> None:
        mine = run.state.section(section.id)
        for place, draft in mended.items():
            mine.drafts[place] = draft.model_copy()
        verify.route(run, mine)

    return flow.outcome(attempt.step, change)


async def _ask(asker: Asker, section: Section) -> dict[int, Draft]:
    state = asker.job.state
    spans = [*section.findings, *(span for draft in section.drafts for span in draft.cites)]
    library = await Library.open(asker.attempt, state, (span.page_id for span in spans))
    examiner = Examiner(state, library, library.resolve(spans), section.title)
    failed: list[tuple[int, Draft]] = []
    lines, size = [], 0
    for place, draft in enumerate(section.drafts):
        if draft.verdict == "failed" and draft.kind != "code":
            size += count_tokens(draft.text) + 30
            if size > asker.room // 6 or len(failed) == _MOST_CLAIMS:
                break
            failed.append((place, draft))
            columns = f" (a table row: {' | '.join(draft.header)})" if draft.cells else ""
            lines.append(f"Claim {len(failed)}{columns}: {material(draft.text)}\nFault: {draft.reason}")
    values: dict[str, Any] = {"language": asking.language_name(state.language), "claims": "\n".join(lines)}
    reply_tokens = 100 + size * 3 // 2
    wanted = in_turn([*library.resolve(draft.cites), *examiner.nearest(draft.text)] for _, draft in failed)
    shown = in_reading_order(library.fit(wanted, asker.space("repair", reply_tokens, **values, passages="")))
    if not shown:
        return {}
    reply = await asker.ask("repair", reply_tokens, _SCHEMA, **values, passages=library.show(shown))
    assert reply.data
    mended = {}
    for written in reply.data["claims"]:
        for place, old in asking.numbered([written["number"]], failed):
            new = prose.claim(written["text"], [[item.span] for item in shown], len(old.cells or []))
            new.block, new.kind, new.header = old.block, old.kind, old.header
            # The same words with the same citations would only ask the judge to change its mind.
            if new.text.strip("| ") and examiner.examine(new).verdict != "failed" and not _same(new, old):
                mended[place] = new
    return mended


def _same(new: Draft, old: Draft) -> bool:
    return (new.text, new.cites, new.inference) == (old.text, old.cites, old.inference)
