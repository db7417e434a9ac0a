"""What the fleet knows of a model: how large it is and what it will not take."""

import re
import time
from dataclasses import dataclass, replace
from typing import Any, Self

from citewell.settings.models import Role
from citewell.store.db import Store, Tx

DEFAULT_CONTEXT = 32_768
THINKING_STEPS = (4096, 16_384)
FRESH_SECONDS = 5

Lesson = dict[str, int]
"""Values for fields of `Traits`."""


@dataclass(frozen=True)
class Traits:
    context: int = DEFAULT_CONTEXT
    """In tokens as we count them."""
    max_output: int = 1_000_000
    thinking: int = 0
    """Tokens allowed for reasoning, on top of the reply's."""
    density: int = 130
    """The most tokens that the server counts for 100 of ours."""
    no_schema: int = 0
    no_json_mode: int = 0
    no_temperature: int = 0
    no_max_tokens: int = 0
    no_max_completion_tokens: int = 0
    no_stream: int = 0
    needs_stream: int = 0
    no_stream_options: int = 0
    no_system: int = 0
    no_thinking_switch: int = 0

    def knowing(self, lesson: Lesson) -> Self:
        """Sizes only shrink and the rest only grows, so the order of lessons does not matter."""
        changes = {
            name: (min if name in ("context", "max_output") else max)(value, getattr(self, name))
            for name, value in lesson.items()
        }
        return replace(self, **changes)


def expected(role: Role) -> Traits:
    """What is known before any call, which saves a refused one."""
    traits = Traits(context=role.context_tokens or DEFAULT_CONTEXT)
    if role.host == "api.openai.com":
        traits = replace(traits, no_max_tokens=1)
        if re.match(r"o\d|gpt-[5-9](?!.*chat)", role.model):
            traits = replace(traits, no_temperature=1, thinking=THINKING_STEPS[0])
    if role.host == "api.deepseek.com":
        traits = replace(traits, no_schema=1)
    if role.host == "generativelanguage.googleapis.com" or role.reasoning_effort not in (None, "none"):
        traits = replace(traits, thinking=THINKING_STEPS[0])
    return traits


def thinking_switch(role: Role, traits: Traits) -> dict[str, Any]:
    """The fields that ask for little or no reasoning: choosing and citing passages needs none."""
    if traits.no_thinking_switch or role.reasoning_effort or role.extra_body:
        return {}
    if role.host == "api.deepseek.com":
        return {"thinking": {"type": "disabled"}}
    if role.host.endswith(".aliyuncs.com"):
        return {"enable_thinking": False}
    if not traits.thinking:
        return {}
    if role.host == "openrouter.ai":
        return {"reasoning": {"effort": "low"}}
    if role.host.endswith(("api.openai.com", ".azure.com", ".googleapis.com")):
        return {"reasoning_effort": "low"}
    # Ollama reads the first; vLLM and llama.cpp read the second.
    return {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}


class Memory:
    """A process's copy of the fleet's lessons. They lapse after an hour, as servers get reconfigured."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[float, list[Lesson]]] = {}

    async def recall(self, store: Store, role: Role, *, fresh: bool = False) -> Traits:
        key = _key(role)
        if fresh or key not in self._known or time.monotonic() - self._known[key][0] > FRESH_SECONDS:
            self._known[key] = (time.monotonic(), await store.run(_load, key))
        traits = expected(role)
        for lesson in self._known[key][1]:
            traits = traits.knowing(lesson)
        return traits

    async def learn(self, store: Store, role: Role, lesson: Lesson) -> None:
        await store.run(_save, _key(role), lesson)
        self._known.pop(_key(role), None)


def _key(role: Role) -> str:
    # Setting a context size starts afresh, so that a server that was given more is used at once.
    return f"{role.label} {role.context_tokens or ''}".strip()


def _load(tx: Tx, model: str) -> list[Lesson]:
    rows = tx.all(
        "SELECT name, value FROM model_traits WHERE model = %s AND learned_at > now() - interval '1 hour'",
        (model,),
    )
    return [{row["name"]: row["value"]} for row in rows]


def _save(tx: Tx, model: str, lesson: Lesson) -> None:
    tx.execute(
        "DELETE FROM model_traits WHERE model = %s AND learned_at < now() - interval '1 day'", (model,)
    )
    for name, value in sorted(lesson.items()):
        tx.execute(
            """INSERT INTO model_traits (model, name, value) VALUES (%s, %s, %s)
               ON CONFLICT (model, name, value) DO UPDATE SET learned_at = now()""",
            (model, name, value),
        )
