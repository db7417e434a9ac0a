"""The world's options, a request as the ledger keeps it, and a reply."""

import threading
from dataclasses import dataclass, field
from typing import Any

SERVICES = ("search", "page", "robots", "model", "embeddings")


@dataclass
class Options:
    pace: float = 0.0  # scales every delay of the world's own: 0 for tests, 1 for benchmarks
    hostile: bool = False
    seed: int = 0
    model_concurrency: int | None = None
    model_rpm: int | None = None
    search_rps: int | None = None
    serial_model: bool = False  # one call at a time, the rest queued, as a small local server does
    context_tokens: int | None = None


def message_text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


@dataclass
class Request:
    service: str
    url: str
    path: str
    start: float
    params: dict[str, str]
    headers: dict[str, str]
    body: dict[str, Any]
    end: float | None = None
    status: int | None = None
    hung_up: bool = False
    document: str | None = None  # the corpus document at this address
    text: str = ""  # what the model said
    tokens_in: int = 0
    tokens_out: int = 0

    @property
    def query(self) -> str:
        return self.params.get("q", "")

    @property
    def messages(self) -> list[dict[str, Any]]:
        return self.body.get("messages", [])

    @property
    def prompt(self) -> str:
        return "\n\n".join(map(message_text, self.messages))

    @property
    def schema(self) -> str | None:
        return (self.body.get("response_format") or {}).get("json_schema", {}).get("name")

    @property
    def model(self) -> str | None:
        return self.body.get("model")

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out


@dataclass
class Reply:
    """With status 200 and no body or text, this is the normal reply, after any wait."""

    status: int = 200
    body: bytes | str | dict[str, Any] | list[Any] | None = None
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0.0  # real seconds, whatever the pace
    hang: bool = False
    until: threading.Event | None = None
    text: str | None = None  # the model's words, sent in the form that the client asked for
    finish_reason: str | None = "stop"  # None closes a stream without one
    drip: float = 0.0  # seconds between the body's bytes
