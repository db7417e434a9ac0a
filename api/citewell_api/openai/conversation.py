"""A request's messages as a question, its context and its attachments."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from citewell.errors import Invalid
from citewell.schemas.common import Schema
from citewell.store.documents import Upload

MAX_TURNS = 40
MAX_TURN_CHARS = 50_000

_LINK_TARGET = re.compile(r"\]\([^()\s]*\)")
_HAN = re.compile(r"[一-鿿]")
_KANA = re.compile(r"[぀-ヿ]")


def _whole_characters(value: Any) -> Any:
    """Browser clients shorten text by UTF-16 units, and so cut emoji in half."""
    return value.encode(errors="ignore").decode() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_whole_characters)]


class Lenient(Schema):
    """Clients send many fields that mean nothing to research."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class File(Lenient):
    filename: str | None = None
    file_data: str | None = None
    """Base64, bare or as a `data:` address."""


class Part(File):
    type: str = "text"
    text: Text | None = None
    file: File | None = None


class Message(Lenient):
    role: str | None = None
    content: Text | Annotated[list[Part], Field(fail_fast=True)] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text).strip()
        return (self.content or "").strip()

    @property
    def files(self) -> list[File]:
        parts = self.content if isinstance(self.content, list) else []
        return [part.file or part for part in parts if part.type in ("file", "input_file")]


Messages = Annotated[list[Message], Field(fail_fast=True)]


@dataclass
class Conversation:
    message: str
    instructions: str = ""
    history: list[dict[str, str]] = field(default_factory=list)
    uploads: list[Upload] = field(default_factory=list)
    quoted: str = ""
    """What the client read from the user's attachments and pasted in."""

    @property
    def language(self) -> str:
        """For Citewell's own words, which come in English and Chinese."""
        return "zh" if _HAN.search(self.message) and not _KANA.search(self.message) else "en"

    def last(self, role: str) -> str:
        return next((turn["content"] for turn in reversed(self.history) if turn["role"] == role), "")


def _unwrapped(text: str) -> tuple[str, str]:
    """Open WebUI wraps a question about attachments in a task. Returns the question and their text."""
    before, task, wrapped = text.partition("### Task:")
    start, end = wrapped.find("<context>"), wrapped.rfind("</context>")
    if not (task and wrapped.lstrip().startswith("Respond to the user query") and 0 <= start < end):
        return text, ""
    after = wrapped[end + len("</context>") :]
    question = after.partition("<user_query>")[2].partition("</user_query>")[0] or after
    quoted = re.sub(r"</?source\b[^<>]*>", "\n", wrapped[start + len("<context>") : end])
    return f"{before}{question}".strip(), quoted.strip()


def _without_progress(text: str) -> str:
    """Clients send an answer back with its progress, folded into a tag."""
    for tag in ("think", "details"):
        if text.startswith(f"<{tag}"):
            text = text.rpartition(f"</{tag}>")[2].strip()
    return text


def _upload(file: File) -> Upload:
    try:
        data = base64.b64decode((file.file_data or "").rpartition(",")[2])
    except ValueError:
        data = b""
    if not data:
        raise Invalid("file_data: a file must be sent in the message, in base64.")
    return Upload(file.filename or "attachment", data)


def read(messages: list[Message], field_name: str) -> Conversation:
    asked = [place for place, message in enumerate(messages) if message.role == "user"]
    if not asked:
        raise Invalid(f"{field_name}: there is no message from the user.")
    last = messages[asked[-1]]
    question, quoted = _unwrapped(last.text)
    if not question:
        raise Invalid(
            f"{field_name}: the last message has no text, and Citewell does not read images or sound."
        )
    system = [_unwrapped(message.text) for message in messages if message.role in ("system", "developer")]
    history = [
        {"role": message.role, "content": _without_progress(_unwrapped(message.text)[0])[:MAX_TURN_CHARS]}
        for message in messages[: asked[-1]][-MAX_TURNS:]
        if message.role in ("user", "assistant") and message.text
    ]
    return Conversation(
        message=question,
        instructions="\n\n".join(text for text, _ in system if text),
        history=history,
        uploads=[_upload(file) for file in last.files],
        quoted="\n\n".join(filter(None, [quoted, *(pasted for _, pasted in system)])),
    )


def answer_hash(text: str) -> str:
    """The same for an answer as it was sent and as a client sends it back, with links or layout changed."""
    letters = re.findall(r"[^\W\d_]", _LINK_TARGET.sub("", text[:10_000]))
    return hashlib.sha256("".join(letters[:400]).encode()).hexdigest()
