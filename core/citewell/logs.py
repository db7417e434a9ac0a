"""Logs go to standard error, one JSON object or one line of text each, without secrets."""

import logging
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import orjson
from pydantic import BaseModel, SecretStr

from citewell.settings import Settings, load_settings

context: ContextVar[dict[str, Any] | None] = ContextVar("log_context", default=None)
"""Fields that every record of the current task or thread carries, such as the job's and step's ids."""

_QUIET = ("httpx", "httpx2", "httpcore", "httpcore2", "openai", "celery", "kombu", "alembic", "primp", "mcp")
_CREDENTIALS = re.compile(
    r"(?i)(://[^/\s:@]*:)[^/\s@]+(?=@)"
    r"|(bearer )[\w.~+/=-]{8,}"
    r"|([?&][\w-]*(?:key|token|secret|password)=)[^&\s\"']+"
)
# Placeholders such as "none" or "ollama" are common as keys, and are ordinary words elsewhere.
_SHORTEST_SECRET = 8
_secrets: list[str] = []


def _find_secrets(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        text = value.get_secret_value()
        yield text
        if "://" in text and "[" not in text:
            yield urlsplit(text).password or ""
    elif isinstance(value, BaseModel | dict):
        yield from _find_secrets(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find_secrets(item)


def hide(settings: Settings) -> None:
    """From now on `redact` also removes these settings' secrets."""
    global _secrets
    found = {secret for secret in _find_secrets(settings) if len(secret) >= _SHORTEST_SECRET}
    _secrets = sorted({*_secrets, *found}, key=len, reverse=True)


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "***")
    return _CREDENTIALS.sub(r"\1\2\3***", text)


class Formatter(logging.Formatter):
    def __init__(self, *, json: bool) -> None:
        super().__init__()
        self.json = json

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = redact(super().format(record)).encode(errors="replace").decode()
        fields = {**(context.get() or {}), **getattr(record, "fields", {})}
        fields = {name: value for name, value in fields.items() if value is not None}
        if self.json:
            line = {"at": at, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return orjson.dumps(line | fields, default=str).decode()
        return " ".join([at, record.levelname, message, *(f"{name}={it}" for name, it in fields.items())])


def configure(settings: Settings | None = None) -> None:
    settings = settings or load_settings()
    hide(settings)
    chosen = settings.log_format or ("text" if sys.stderr.isatty() else "json")
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(json=chosen.lower() == "json"))
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    logging.captureWarnings(True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
