"""What a server's error means. Statuses mislead, so the words are read first."""

import re
from dataclasses import dataclass
from typing import Any

import httpx

from citewell.errors import CitewellError, KeyRejected, RateLimited, Refused, Unavailable
from citewell.settings.models import Role
from citewell_worker.model.request import Request
from citewell_worker.model.traits import Lesson
from citewell_worker.model.wire import Rejected
from citewell_worker.wire import retry_after


@dataclass(frozen=True)
class Overflow:
    limit: int | None = None
    """The size that the server allows, by its own count."""
    counted: int | None = None
    """The prompt's size, by the same count."""


@dataclass(frozen=True)
class Adapt:
    lesson: Lesson
    error: CitewellError
    """What to raise if adapting gets nowhere."""
    sure: bool = True
    """A guess is tried by one step, and remembered only if it works."""
    lasting: bool = True
    """False where the fault lies with this prompt's schema, not the model."""


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_OVERFLOW = _any(
    "context_length_exceeded|exceed_context_size|maximum context length|range of input length",
    r"(exceed|longer than|greater than|larger than).{0,40}(context|maximum model length|token limit)",
    r"input token count.{0,60}exceeds|(prompt|input) (is )?too long|context (size|length).{0,20}exceeded",
    r"request too large|reduce the length of the messages|context length of only|tokens. must be <=",
)
_LIMIT = _any(
    r"n_ctx\W+(\d+)",
    r"(?:context (?:length|size|window)|model length|token limit)(?: is| of)?(?: only)?\W+(\d+)",
    r"input length should be \[\d+, ?(\d+)",
    r"tokens allowed\W+(\d+)|tokens > (\d+)|\blimit:? (\d+)|must be <= (\d+)",
)
_COUNTED = _any(
    r"n_prompt_tokens\W+(\d+)|messages resulted in (\d+)|(\d+) in the messages|(\d+) input tokens",
    r"input token count \((\d+)|too long: (\d+)",
)
_FILTERED = _any(
    r"content_filter|data_?inspection_?failed|content exists risk|content_policy|content management policy",
    r"moderation|flagged|prohibited_content|inappropriate content|敏感内容",
)
_SPENT = _any(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded|arrearage|\blimit: 0\b",
    r"insufficient (balance|credits)|credit balance is too low|billing_hard_limit|余额不足",
)
_BAD_KEY = _any(r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect|valid)[ _]api[ _-]?key")
_NO_MODEL = _any(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model",
    r"model\b.{0,80}(not found|not exist)",
)
_OUTPUT_LIMIT = _any(
    r"max_(?:completion_)?tokens.{0,80}?"
    r"(?:at most|\[1, ?|less than or equal to|<=|maximum (?:value )?(?:is|of))\W*(\d+)"
)
# A field of the request, the words with which servers refuse it, and the trait that leaves it out.
_FIELDS = (
    ("stream_options", "stream_options|include_usage", "no_stream_options"),
    ("max_tokens", "max_tokens", "no_max_tokens"),
    ("max_completion_tokens", "max_completion_tokens", "no_max_completion_tokens"),
    ("temperature", "temperature", "no_temperature"),
)
_FORMAT = _any(r"response_?format|json[_ ]?(schema|object|mode)|structured output|response_?schema|grammar")
_SWITCHES = ("reasoning_effort", "chat_template_kwargs", "enable_thinking", "thinking", "reasoning")


def explain(rejected: Rejected, role: Role, request: Request) -> CitewellError | Overflow | Adapt:
    error = _error_of(rejected.body)
    status = rejected.status
    if status == 200 and isinstance(error, dict) and str(error.get("code")).isdecimal():
        status = int(error["code"])
    words = str(error)[:4000].lower()
    said = _quote(error, role)
    model = f"The model {role.label}"

    if status == 402 or (_SPENT.search(words) and "allocated quota" not in words):
        message = f"{model} has no credit or quota left for {role.key_setting}.{said}"
        return KeyRejected(message, code="out_of_credit")
    if status == 401 or _BAD_KEY.search(words):
        # Servers repeat part of a bad key, so their words are left out.
        return bad_key(role)
    # A request larger than the tokens-a-minute limit gets a 429 that no wait would cure.
    if status == 413 or (_OVERFLOW.search(words) and (status != 429 or "too large" in words)):
        plain = re.sub(r"(?<=\d),(?=\d{3})", "", words)
        return Overflow(_figure(_LIMIT, plain), _figure(_COUNTED, plain))
    if status == 429 or (status == 200 and re.search("rate.?limit", words)):
        return RateLimited(f"{model} is limiting requests.", retry_after_seconds=_wait(rejected, words))
    if status < 500 and _FILTERED.search(words):
        return Refused(f"{model} refused the text: its content filter stopped it.", code="content_filter")

    refused = Refused(f"{model} refused the request (HTTP {status}).{said}", code="model_refused")
    if (status < 502 or status > 599) and (adapt := _named_field(words, role, request, refused)):
        return adapt
    if status == 403:
        return KeyRejected(f"{model} denied access. Check {role.key_setting}.{said}")
    if status < 500 and _NO_MODEL.search(words):
        message = f"{role.host} has no model {role.model}. Check {role.model_setting}.{said}"
        return Refused(message, code="bad_setting")
    address = f"Check {role.address_setting}, which usually ends in /v1."
    if status in (404, 405) or 300 <= status < 400:
        return Refused(f"{role.host} serves no chat API there (HTTP {status}). {address}", code="bad_setting")
    if status == 200 and isinstance(rejected.body, str):
        return Unavailable(f"{model} answered with something other than a completion. {address}")
    if status in (400, 415, 422):
        guess = _without_format(request) or (
            {"no_stream_options": 1, "no_temperature": 1, "no_thinking_switch": 1}
            if "temperature" in request.body or "stream_options" in request.body
            else None
        )
        return Adapt(guess, refused, sure=False) if guess else refused
    if 400 <= status < 500 and status not in (408, 409, 425):
        return refused
    if status == 503 and re.search("queue|pending requests|server busy|no slot", words):
        return RateLimited(f"{model} has a full queue.", retry_after_seconds=_wait(rejected, words))
    if status == 503 and "loading" in words:
        return RateLimited(f"{model} is loading.", retry_after_seconds=5)
    return Unavailable(f"{model} failed{'' if status == 200 else f' (HTTP {status})'}.{said}")


def bad_key(role: Role) -> KeyRejected:
    if role.keys:
        return KeyRejected(f"{role.host} rejected the key in {role.key_setting}.")
    return KeyRejected(f"The model {role.label} needs a key. Set {role.key_setting}.")


def _named_field(words: str, role: Role, request: Request, error: CitewellError) -> Adapt | None:
    body = request.body
    if request.could_stream and not body.get("stream") and re.search(r"\bstream", words):
        return Adapt({"needs_stream": 1}, error)
    if (most := _figure(_OUTPUT_LIMIT, words)) and most < request.max_output:
        return Adapt({"max_output": most}, error)
    if _FORMAT.search(words) or "requested parameters" in words:
        own_fault = bool(re.search("invalid schema|schema conversion|parse grammar", words))
        if lesson := _without_format(request):
            return Adapt(lesson, error, sure=not own_fault, lasting=not own_fault)
    for field, pattern, trait in _FIELDS:
        if field in body and field not in role.extra_body and re.search(pattern, words):
            return Adapt({trait: 1}, error)
    ours = not role.reasoning_effort and not role.extra_body
    if ours and any(name in body for name in _SWITCHES) and re.search("think|reasoning|template_kw", words):
        return Adapt({"no_thinking_switch": 1}, error)
    if len(body["messages"]) > 1 and re.search(
        r"system.{0,30}not (support|allow)|not support.{0,20}system|developer instruction|must alternate",
        words,
    ):
        return Adapt({"no_system": 1}, error)
    if body.get("stream") and re.search(
        r"(not support|unsupported|verified).{0,40}stream|stream.{0,30}not support", words
    ):
        return Adapt({"no_stream": 1}, error)
    return None


def _without_format(request: Request) -> Lesson | None:
    kind = request.body.get("response_format", {}).get("type")
    return {"json_schema": {"no_schema": 1}, "json_object": {"no_schema": 1, "no_json_mode": 1}}.get(kind)


def _error_of(body: Any) -> Any:
    if isinstance(body, list) and body:
        body = body[0]
    return (body.get("error") or body) if isinstance(body, dict) else body


def _quote(error: Any, role: Role) -> str:
    """The server's own message, without any key."""
    message = (error.get("message") or error.get("detail")) if isinstance(error, dict) else error
    if not isinstance(message, str) or not message.strip() or message.lstrip().startswith("<"):
        return ""
    for key in role.keys:
        # Placeholders such as "x" or "ollama" are no secret, and would blot out ordinary words.
        if len(key) > 6:
            message = re.sub(rf"\S*({re.escape(key[:7])}|{re.escape(key[-6:])})\S*", "[key]", message[:2000])
    return f" It said: {' '.join(message.split())[:300]}"


def _figure(pattern: re.Pattern[str], words: str) -> int | None:
    found = pattern.search(words)
    return int(found[found.lastindex or 0][:9]) if found else None


def _wait(rejected: Rejected, words: str) -> float | None:
    if (milliseconds := rejected.headers.get("retry-after-ms", "")).isdecimal():
        return int(milliseconds) / 1000
    after = rejected.headers.get("retry-after", "")
    if (seconds := retry_after(httpx.Headers({"retry-after": after}, encoding="utf-8"))) is not None:
        return seconds
    if found := re.search(
        r"(?:retry|try again) in (?:(\d+)h)?(?:(\d+)m(?!s))?(\d+(?:\.\d+)?) ?(ms|s)", words
    ):
        hours, minutes, rest = (float(part or 0) for part in found.groups()[:3])
        return 3600 * hours + 60 * minutes + rest / (1000 if found[4] == "ms" else 1)
    return None
