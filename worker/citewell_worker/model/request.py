"""A prompt, as the request that one model takes."""

from dataclasses import dataclass
from typing import Any

import orjson

from citewell.settings.models import Role
from citewell_worker.model.traits import Traits, thinking_switch
from citewell_worker.text.terms import count_tokens

TEMPERATURE = 0.2
TEMPLATE_TOKENS = 20
LONGEST_UNSTREAMED = 3000
"""Gateways drop a connection that stays idle for a minute or two."""


@dataclass(frozen=True)
class Prompt:
    name: str
    system: str
    user: str
    max_tokens: int
    schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    text: str
    """All that the model is given to read."""
    input_tokens: int
    """An estimate."""
    max_output: int
    """For the reply and the reasoning before it."""
    could_stream: bool


def build(
    role: Role, traits: Traits, prompt: Prompt, window: int, complaint: str | None, *, fast: bool = False
) -> Request:
    """`window` is what prompt, reasoning and reply may use; `complaint` is why the last reply was no use."""
    system, user = prompt.system, prompt.user
    body: dict[str, Any] = {"model": role.model}
    if prompt.schema is not None:
        if not traits.no_schema:
            named = {"name": prompt.name, "schema": prompt.schema, "strict": _is_strict(prompt.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        elif not traits.no_json_mode:
            body["response_format"] = {"type": "json_object"}
        if traits.no_schema or complaint or "JSON" not in system + user:
            shape = orjson.dumps(prompt.schema).decode()
            system += f"\n\nReply with one JSON object, and nothing else, that fits this schema: {shape}"
    if complaint:
        system += f"\n\nYour last reply could not be used: {complaint}."
    # A lone surrogate in a page's text cannot be sent.
    system, user = (text.encode(errors="replace").decode() for text in (system.strip(), user))
    text = f"{system}\n\n{user}".lstrip()
    if system and not traits.no_system:
        body["messages"] = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    else:
        body["messages"] = [{"role": "user", "content": text}]

    input_tokens = count_tokens(text) + TEMPLATE_TOKENS
    thinking = max(0, min(traits.thinking, window - input_tokens - prompt.max_tokens))
    max_output = min(prompt.max_tokens + thinking, traits.max_output)
    if not traits.no_max_tokens:
        body["max_tokens"] = max_output
    elif not traits.no_max_completion_tokens:
        body["max_completion_tokens"] = max_output
    if not traits.no_temperature:
        body["temperature"] = TEMPERATURE
    # A stream lets silence be told from slowness, at many times the CPU. A fast model needs none.
    if not traits.no_stream and (traits.needs_stream or not fast or prompt.max_tokens > LONGEST_UNSTREAMED):
        body["stream"] = True
        if not traits.no_stream_options:
            body["stream_options"] = {"include_usage": True}
    if role.reasoning_effort:
        body["reasoning_effort"] = role.reasoning_effort
    if role.host == "openrouter.ai" and "response_format" in body:
        body["provider"] = {"require_parameters": True}
    return Request(
        thinking_switch(role, traits) | body | role.extra_body,
        text,
        input_tokens,
        max_output,
        not traits.no_stream,
    )


def _is_strict(node: Any) -> bool:
    """OpenAI refuses `strict` unless every object is closed and requires all its fields."""
    if isinstance(node, list):
        return all(map(_is_strict, node))
    if not isinstance(node, dict):
        return True
    if node.get("type") == "object" and (
        node.get("additionalProperties") is not False
        or set(node.get("required", ())) != set(node.get("properties", ()))
    ):
        return False
    return all(map(_is_strict, node.values()))
