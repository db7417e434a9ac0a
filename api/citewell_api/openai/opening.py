"""Decides what answers a request: a fixed reply, the chat model, or a job."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request
from pydantic import ValidationError

from citewell.schemas.jobs import Status
from citewell.schemas.options import Depth, JobRequest
from citewell.settings import Settings
from citewell.store import documents, exchanges, jobs
from citewell.store.db import Tx
from citewell.store.exchanges import Exchange
from citewell_api import problems
from citewell_api.context import Context
from citewell_api.openai import intents, words
from citewell_api.openai.conversation import Conversation, answer_hash

MAX_INSTRUCTION_CHARS = 10_000


@dataclass
class Asked:
    conversation: Conversation
    depth: Depth | None
    in_chat: bool
    """A person is there, who can be asked a question or shown a plan."""
    schema: dict[str, Any] | None = None
    wants_json: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """Job options, over those that the conversation implies."""
    parent: str | None = None
    stored: dict[str, Any] = field(default_factory=dict)
    """Kept with the exchange."""


async def open_exchange(
    ctx: Context, owner: str, request: Request, asked: Asked, key: str | None
) -> Exchange:
    """Returns the first exchange for a repeated request."""
    request_hash = hashlib.sha256(repr(asked).encode()).hexdigest()
    retried = request.headers.get("x-stainless-retry-count", "0") != "0"
    marked = bool(request.headers.get("x-openwebui-task", "").strip())
    stored = {**asked.stored, "language": asked.conversation.language}

    def decide(tx: Tx) -> Exchange:
        first = exchanges.repeated(tx, owner, request_hash, key or None, retried=retried, guess=asked.in_chat)
        if first:
            return first
        answer = _answer(tx, owner, asked, ctx.settings, marked)
        return exchanges.add(tx, owner, stored, request_hash, key or None, **answer)

    return await ctx.store.run(decide)


def _answer(tx: Tx, owner: str, asked: Asked, settings: Settings, marked: bool) -> dict[str, Any]:
    """Arguments for `exchanges.add`."""
    talk, language = asked.conversation, asked.conversation.language
    has_model = settings.role("chat") is not None
    context = {"message": talk.message, "history": talk.history}

    task = intents.hidden_task(talk, marked=marked, wants_json=asked.wants_json)
    if task and task.title_as_json is not None and has_model:
        material = talk.message.rpartition("<chat_history>")[2]
        step = {**context, "message": material, "as_json": task.title_as_json}
        return {"reply": task.reply, "step": ("chat.title", step)}
    if task and task.reply is not None:
        return {"reply": task.reply}

    if asked.in_chat and asked.depth and not task:
        answers = [answer_hash(turn["content"]) for turn in talk.history if turn["role"] == "assistant"]
        earlier = exchanges.job_behind(tx, owner, answers) if answers else None
        if earlier and words.opens_with("plan", talk.last("assistant")):
            return _answer_to_plan(tx, owner, asked, earlier)
        if earlier and jobs.get(tx, owner, earlier).status in (Status.COMPLETED, Status.PARTIAL):
            asked.parent = earlier

    clarified = words.opens_with("question", talk.last("assistant"))
    if not (task or clarified or asked.schema) and (phrase := intents.small_talk(talk.message)):
        return {"reply": words.say(phrase, language)}
    if task or not asked.depth:
        if not has_model:
            return {"reply": words.say("no_model", language)}
        message = "\n\n".join(filter(None, [talk.quoted, talk.message]))
        step = {**context, "message": message, "instructions": talk.instructions, "schema": asked.schema}
        return {"step": ("chat.reply", step)}

    while len(talk.history) > 1 and words.opens_with("greeting", talk.history[1]["content"]):
        talk.history = talk.history[2:]
    if not asked.in_chat or asked.schema or talk.uploads or talk.quoted:
        return {"job_id": _submit(tx, owner, asked, settings, talk.message)}
    if clarified:
        first = talk.last("user")
        topic = talk.message if intents.names_no_subject(first) else f"{first}\n{talk.message}"
        return {"job_id": _submit(tx, owner, asked, settings, topic)}
    lead = words.say("question", language)
    if not (asked.parent or talk.history) and intents.names_no_subject(talk.message):
        return {"reply": lead + words.say("no_subject", language)}

    # The job starts at once, so that a real question never waits for the verdict.
    leads = {verdict: lead if verdict == "unclear" else "" for verdict in intents.doubts(talk.message)}
    triage = ("chat.triage", {**context, "leads": leads}) if leads and has_model else None
    return {"job_id": _submit(tx, owner, asked, settings, talk.message), "step": triage}


def _answer_to_plan(tx: Tx, owner: str, asked: Asked, job_id: str) -> dict[str, Any]:
    talk = asked.conversation
    job = jobs.owned(tx, owner, job_id, "status, topic, options", lock=True)
    waiting, agreed = job["status"] == Status.AWAITING_APPROVAL, intents.agrees(talk.message)
    if agreed:
        return {"job_id": jobs.approve(tx, owner, job_id).id if waiting else job_id}
    if waiting or agreed is False:
        jobs.cancel(tx, owner, job_id)
    if agreed is False:
        return {"reply": words.say("cancelled", talk.language)}
    instructions = f"{job['options'].get('instructions', '')}\n{talk.message}"[-MAX_INSTRUCTION_CHARS:]
    changed = {"topic": job["topic"], "instructions": instructions, "history": talk.history}
    return {"job_id": jobs.submit(tx, owner, _job_request(job["options"] | changed)).id}


def _submit(tx: Tx, owner: str, asked: Asked, settings: Settings, topic: str) -> str:
    talk = asked.conversation
    uploads = talk.uploads
    if talk.quoted:
        uploads = [*uploads, documents.Upload("attachments.txt", talk.quoted.encode())]
    attached = documents.add(tx, owner, uploads, temporary=True) if uploads else []
    implied = {
        "topic": topic,
        "depth": asked.depth,
        "instructions": talk.instructions[:MAX_INSTRUCTION_CHARS],
        "history": talk.history,
        "parent": asked.parent,
        "output_schema": asked.schema,
        "documents": [document.id for document in attached],
        "confirm": asked.in_chat
        and asked.depth == "deep"
        and settings.chat_confirm_plans
        and not asked.schema,
    }
    given = {name: value for name, value in implied.items() if value} | asked.options
    request = _job_request(given | {"format": "report"})
    if request.providers:
        settings.web_providers(request.providers)
    return jobs.submit(tx, owner, request).id


def _job_request(fields: dict[str, Any]) -> JobRequest:
    try:
        return JobRequest.model_validate(fields)
    except ValidationError as error:
        raise problems.invalid(error.errors()) from None
