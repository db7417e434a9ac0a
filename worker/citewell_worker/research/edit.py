"""One edit of the whole report, by claim number: repeats, conflicts and broken joins."""

from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, flow, prose, verify
from citewell_worker.research.asking import Asker, shape
from citewell_worker.research.examine import Examiner
from citewell_worker.research.library import Library, material
from citewell_worker.research.run import Run
from citewell_worker.research.state import EDIT, Draft, State
from citewell_worker.text.ranking import similarity
from citewell_worker.text.terms import count_tokens, terms

_NUMBER = {"type": "integer"}
_ACTION = {"type": "string", "enum": ["repeat", "conflict", "join"]}
_SCHEMA = shape(
    edits={
        "type": "array",
        "items": shape(action=_ACTION, claim=_NUMBER, other=_NUMBER, text={"type": "string"}),
    }
)
_REPLY_TOKENS = 700
_ALIKE = 0.2
"""Claims that share fewer terms than this do not repeat each other, whatever a model says."""


async def edit(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    asker = await Asker.of(attempt, job, "write")
    edits = await _ask(asker) if asker.room and job.state.trusts_judge else []

    def change(run: Run) -> None:
        mine = run.state.section(EDIT)
        mine.drafts = [draft.model_copy() for draft in edits]
        verify.route(run, mine)

    return flow.outcome(attempt.step, change)


async def _ask(asker: Asker) -> list[Draft]:
    """Each edit is a draft whose target names the claim. New words are verified like any others."""
    state = asker.job.state
    language = asking.language_name(state.language)
    space = asker.space("edit", _REPLY_TOKENS, language=language, claims="")
    claims, lines = [], []
    for section in state.body:
        lines.append(f"\n# {section.title}")
        for place, draft in enumerate(section.drafts):
            if draft.verdict == "kept" and (space := space - count_tokens(draft.spoken) - 6) > 0:
                claims.append(([section.id, place], draft))
                lines.append(f"[{len(claims)}] {material(draft.spoken)}")
    if len(claims) < 2:
        return []
    reply = await asker.ask(
        "edit", _REPLY_TOKENS, _SCHEMA, language=language, claims="\n".join(lines).strip()
    )
    assert reply.data
    library = await Library.open(
        asker.attempt, state, (span.page_id for _, draft in claims for span in draft.cites)
    )
    edits: list[Draft] = []
    needed = set()
    for asked in reply.data["edits"]:
        named = asking.numbered([asked["claim"], asked["other"]], claims)
        if not asking.numbered([asked["claim"]], claims) or (asked["action"] != "join" and len(named) < 2):
            continue
        (where, claim), (_, other) = named[0], named[-1]
        if asked["action"] == "repeat":
            # Of two claims that repeat each other, one must stay.
            if asked["claim"] in needed or any(edit.target == ["repeat", *named[-1][0]] for edit in edits):
                continue
            if claim.cells or similarity(terms(claim.text), terms(other.text)) < _ALIKE:
                continue
            needed.add(asked["other"])
            draft = Draft(text="", verdict="kept", verbatim=True)
        elif asked["action"] == "join" and claim.kind in ("table", "code"):
            continue
        else:
            draft = prose.claim(asked["text"], [])
            draft.cites = list(dict.fromkeys([*claim.cites, *other.cites]))
            draft.inference = claim.inference or asked["action"] == "conflict"
            if not draft.text:
                continue
            Examiner(state, library, library.resolve(draft.cites)).examine(draft)
        draft.target = [asked["action"], *where]
        edits.append(draft)
    return edits


def edited(state: State, section_id: int) -> list[Draft]:
    """A section's standing claims, with the edits that passed verification."""
    edits = [
        draft for part in state.sections if part.id == EDIT for draft in part.drafts if state.stands(draft)
    ]
    by_target = {tuple(edit.target): edit for edit in edits}
    drafts = []
    for place, draft in enumerate(state.section(section_id).drafts):
        if not state.stands(draft) or ("repeat", section_id, place) in by_target:
            continue
        joined = by_target.get(("join", section_id, place))
        drafts.append(
            joined.model_copy(update={"block": draft.block, "kind": draft.kind}) if joined else draft
        )
        if conflict := by_target.get(("conflict", section_id, place)):
            # After a table or list it is a paragraph of its own.
            drafts.append(conflict.model_copy(update={"block": draft.block}))
    return sorted(drafts, key=lambda draft: (draft.block, draft.kind == "paragraph"))
