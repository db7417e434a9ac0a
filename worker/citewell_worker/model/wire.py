"""One call through the openai SDK, streamed or whole.

The SDK sends the request and we read the raw reply: its typed chunks cost several times the CPU, and
servers put things in them that the types do not have.
"""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import orjson

from citewell.errors import TimedOut, Unavailable
from citewell.settings.models import Role
from citewell_worker.model.replies import loop_start
from citewell_worker.model.request import Request
from citewell_worker.text.terms import count_tokens

if TYPE_CHECKING:
    import httpx2
    import openai

TOTAL_SECONDS = 1800
CONNECT_SECONDS = 10
MAX_BYTES = 32_000_000
LOOK_EVERY_CHARACTERS = 400


class Rejected(Exception):
    """The server answered with an error, whatever its status."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str]) -> None:
        self.status, self.body, self.headers = status, body, headers


@dataclass
class Received:
    """Filled as the reply comes in, so that a call that breaks off can still be counted."""

    sent: bool = False
    content: str = ""
    reasoning: str = ""
    refusal: str = ""
    finish_reason: str | None = None
    usage: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""

    def count(self, *path: str) -> int:
        """A figure of the server's usage, or 0."""
        value: Any = self.usage
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return value if isinstance(value, int) and 0 < value < 10**8 else 0

    def add(self, event: Any, headers: Mapping[str, str]) -> None:
        """Takes a chunk or a whole completion."""
        if not isinstance(event, dict) or event.get("error") or event.get("object") == "error":
            raise Rejected(200, event, headers)
        if isinstance(event.get("usage"), dict):
            self.usage = event["usage"]
        self.fingerprint = str(event.get("system_fingerprint") or self.fingerprint)
        choices = event.get("choices")
        if not isinstance(choices, list) or not choices or not isinstance(choice := choices[0], dict):
            return
        if choice.get("error") or choice.get("finish_reason") in ("error", "insufficient_system_resource"):
            raise Rejected(200, {"error": choice.get("error") or "it broke off its reply"}, headers)
        message = choice.get("delta") or choice.get("message")
        if isinstance(message, dict):
            self.content += _text(message.get("content"))
            self.reasoning += _text(message.get("reasoning") or message.get("reasoning_content"))
            self.refusal += _text(message.get("refusal"))
        if choice.get("finish_reason"):
            self.finish_reason = str(choice["finish_reason"]).lower()


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "".join(_text(part.get("text")) for part in value if isinstance(part, dict))
    return value if isinstance(value, str) else ""


def load_sdk() -> None:
    import openai  # noqa: F401


class Clients:
    """A process's connections, kept open between calls."""

    def __init__(self) -> None:
        self._clients: dict[tuple[str, str | None], openai.AsyncOpenAI] = {}

    async def get(self, role: Role, proxy: str | None) -> "openai.AsyncOpenAI":
        key = (role.base_url, proxy)
        if key not in self._clients:
            self._clients.setdefault(key, await asyncio.to_thread(_connect, *key))
        return self._clients[key]

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.close()


def _connect(base_url: str, proxy: str | None) -> "openai.AsyncOpenAI":
    import httpx2
    import openai

    # Loading the certificates takes most of the time, and plain HTTP needs none.
    secure = any(url.startswith("https:") for url in (base_url, proxy or ""))
    transport = httpx2.AsyncHTTPTransport(
        proxy=proxy,
        verify=secure,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
    )
    return openai.AsyncOpenAI(
        # Each call brings its own key. This one only stops the SDK from reading the environment's.
        api_key="unused",
        base_url=base_url,
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        http_client=httpx2.AsyncClient(transport=transport, follow_redirects=False),
    )


def _headers(role: Role, key: str | None) -> dict[str, Any]:
    import openai

    headers: dict[str, Any] = {}
    if role.key_setting != "OPENAI_API_KEY":
        # The SDK adds these from the environment. They belong to the default account.
        custom = [
            line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)], openai.omit)
    return headers | {"Authorization": f"Bearer {key}" if key else openai.omit}


async def send(
    client: "openai.AsyncOpenAI",
    role: Role,
    key: str | None,
    request: Request,
    received: Received,
    silence_seconds: float,
) -> None:
    """Fills `received`. Raises `Rejected`, `TimedOut` or `Unavailable`."""
    import httpx2
    import openai

    # A model is silent while it reads a long prompt, and throughout a reply that is not streamed.
    unseen = request.input_tokens + (0 if request.body.get("stream") else 10 * request.max_output)
    first_seconds = silence_seconds * (1 + unseen / 8000)
    try:
        async with asyncio.timeout(TOTAL_SECONDS), asyncio.timeout(first_seconds) as silence:
            received.sent = True
            response = await client.post(
                "/chat/completions",
                cast_to=httpx2.Response,
                content=orjson.dumps(request.body),
                options={"headers": _headers(role, key)},
                stream=True,
            )
            try:
                await _read(response, request, received, silence, silence_seconds)
            finally:
                await response.aclose()
    except openai.APIStatusError as error:
        received.sent = False
        raise Rejected(error.status_code, _parsed(error.response.content), error.response.headers) from None
    except TimeoutError:
        if not received.finish_reason:
            what = "fell silent" if silence.expired() else f"took over {TOTAL_SECONDS // 60} minutes"
            raise TimedOut(
                f"The model {role.label} {what}. If its server is just busy, lower "
                "CITEWELL_MODEL_CONCURRENCY or raise CITEWELL_MODEL_SILENCE_SECONDS."
            ) from None
    except openai.APIConnectionError as error:
        received.sent = False
        cause = type(error.__cause__ or error).__name__
        raise Unavailable(
            f"The model {role.label} could not be reached ({cause}). "
            f"Check that its server is running, and {role.address_setting}."
        ) from None
    except httpx2.HTTPError:
        pass  # Whether the reply was whole when the connection broke is decided below.
    if not received.finish_reason:
        raise Unavailable(f"The model {role.label} broke off its reply.")


async def _read(
    response: "httpx2.Response",
    request: Request,
    received: Received,
    silence: asyncio.Timeout,
    silence_seconds: float,
) -> None:
    clock = asyncio.get_running_loop().time
    pending, other = b"", bytearray()
    size = written = looked = 0
    streamed = False
    async for data in response.aiter_bytes():
        if (size := size + len(data)) > MAX_BYTES:
            return
        *lines, pending = (pending + data).split(b"\n")
        for line in lines:
            if line.startswith((b"data:", b"error:")):
                streamed = True
                _event(line, received, response.headers)
            elif not streamed and not line.startswith(b":"):
                other += line
        # Only words count as life: a gateway sends keep-alive lines for a call that has hung.
        if (now := len(received.content) + len(received.reasoning)) > written:
            written = now
            silence.reschedule(clock() + silence_seconds)
            if written - looked >= LOOK_EVERY_CHARACTERS and not received.finish_reason:
                looked = written
                if _has_run_away(received, request):
                    received.finish_reason = "length"
                    return
    if streamed or pending.startswith(b"data:"):
        _event(pending, received, response.headers)
        return
    # An error, a web page, or a whole reply from a server that does not stream.
    body = _parsed(bytes(other) + pending)
    if not isinstance(body, dict) or not body.get("choices"):
        received.sent = False
        raise Rejected(200, body, response.headers)
    received.add(body, response.headers)
    if request.body.get("stream") or not request.could_stream:
        # Servers that cannot stream are often too simple to say why they stopped.
        received.finish_reason = received.finish_reason or "stop"


def _event(line: bytes, received: Received, headers: Mapping[str, str]) -> None:
    name, _, payload = line.partition(b":")
    if name == b"error":
        raise Rejected(200, _parsed(payload), headers)
    if name == b"data" and (payload := payload.strip()) and payload != b"[DONE]":
        event = _parsed(payload)
        if isinstance(event, str):
            raise Rejected(200, {"error": "it sent a broken stream"}, headers)
        received.add(event, headers)


def _has_run_away(received: Received, request: Request) -> bool:
    """Whether the model is in a loop, or far past a cap that its server ignores."""
    text = received.reasoning + received.content
    return loop_start(text) is not None or count_tokens(text) > 3 * request.max_output + 200


def _parsed(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return data[:2000].decode(errors="replace")
