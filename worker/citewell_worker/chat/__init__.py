"""Steps behind the OpenAI-compatible routes: direct replies, triage, and cancelling abandoned jobs."""

import json
from datetime import UTC, datetime
from importlib.resources import files
from string import Template
from typing import Any

from citewell.schemas.jobs import Spend
from citewell.store import exchanges
from citewell.store.db import Tx
from citewell_worker.engine.contract import Attempt, Kind, Outcome
from citewell_worker.model.service import DEADLINE_SECONDS, Prompt, Reply, ask, room
from citewell_worker.text.terms import count_tokens

TRIAGE_SCHEMA = {
    "type": "object",
    "properties": {
        "kind": {"type": "string", "enum": ["research", "chat", "unclear"]},
        "reply": {"type": "string"},
    },
    "required": ["kind", "reply"],
    "additionalProperties": False,
}


def _json(data: dict[str, Any]) -> str:
    return json.dumps(data, ensure_ascii=False)


def _shortened(text: str, tokens: int) -> str:
    """Cuts from the middle, since a task stands at one end of its material."""
    while (size := count_tokens(text)) > max(tokens, 10):
        half = int(len(text) * max(tokens, 10) / size * 0.45)
        text = f"{text[:half]} … {text[len(text) - half :]}"
    return text


async def _ask(attempt: Attempt, name: str, max_tokens: int, schema: dict[str, Any] | None) -> Reply:
    given = attempt.step.input
    left = await room(attempt, "chat")
    max_tokens = min(max_tokens, left // 3)
    template = Template(files(__name__).joinpath(f"prompts/{name}.md").read_text("utf-8"))
    instructions = _shortened(given.get("instructions", ""), left // 6)
    system = template.substitute(today=datetime.now(UTC).date(), instructions=instructions).strip()
    left -= max_tokens + count_tokens(system) + count_tokens(str(schema or "")) + 30
    message = _shortened(given["message"], left * 3 // 4)
    turns = given.get("history", [])
    history = _shortened("\n\n".join(f"{turn['role']}: {turn['content']}" for turn in turns), left // 4)
    user = f"<conversation>\n{history}\n</conversation>\n\n{message}" if turns else message
    return await ask(attempt, "chat", Prompt(f"chat_{name}", system, user, max_tokens, schema))


def _replying(attempt: Attempt, text: str) -> Outcome:
    usage = Spend(
        calls=len(attempt.calls),
        input_tokens=sum(call.input_tokens for call in attempt.calls),
        output_tokens=sum(call.output_tokens for call in attempt.calls),
    )
    reply = exchanges.DirectReply(text=text, usage=usage)
    return lambda tx: exchanges.reply_directly(tx, attempt.step.owner, attempt.step.input["exchange"], reply)


async def reply(attempt: Attempt) -> Outcome:
    answer = await _ask(attempt, "reply", 4000, attempt.step.input.get("schema"))
    return _replying(attempt, answer.text if answer.data is None else _json(answer.data))


async def title(attempt: Attempt) -> Outcome:
    answer = await _ask(attempt, "title", 60, None)
    text = answer.text.strip().splitlines()[0].strip('#*"“” ')[:80]
    return _replying(attempt, _json({"title": text}) if attempt.step.input["as_json"] else text)


async def triage(attempt: Attempt) -> Outcome:
    """Runs beside the job that the message started, and stops it only for a reason."""
    given = attempt.step.input
    verdict = (await _ask(attempt, "triage", 300, TRIAGE_SCHEMA)).data or {}
    lead = given["leads"].get(verdict.get("kind"))
    if lead is None or not verdict["reply"].strip():
        return lambda tx: None
    return _replying(attempt, lead + verdict["reply"].strip())


async def abandon(attempt: Attempt) -> Outcome:
    def cancel(tx: Tx) -> None:
        exchanges.abandon(tx, attempt.step.input["exchange"], attempt.step.input["visits"])

    return cancel


KINDS = [
    Kind("chat.reply", reply, deadline_seconds=DEADLINE_SECONDS),
    Kind("chat.title", title, max_failures=1, deadline_seconds=DEADLINE_SECONDS),
    Kind("chat.triage", triage, max_failures=1, deadline_seconds=DEADLINE_SECONDS),
    Kind("chat.abandon", abandon),
]
