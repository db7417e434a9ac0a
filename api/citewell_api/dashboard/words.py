"""The dashboard's two languages. English text is its own key; zh.json has the Chinese."""

import json
import re
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files

from starlette.requests import HTTPConnection


@cache
def chinese() -> dict[str, str]:
    catalog: dict[str, str] = json.loads(files(__package__).joinpath("zh.json").read_bytes())
    return catalog


def language_of(connection: HTTPConnection) -> str:
    """The one chosen, or else the first of the two that the browser lists."""
    wanted = f"{connection.cookies.get('citewell_language')},{connection.headers.get('accept-language')}"
    found = re.search(r"(?:^|,)\s*(en|zh)\b", wanted.lower())
    return found[1] if found else "en"


def translate(language: str, text: str, /, **values: object) -> str:
    """Text with no translation, such as a provider's own message, stays as it is."""
    text = chinese().get(text, text) if language == "zh" else text
    shown = {name: number(value) if type(value) is int else value for name, value in values.items()}
    return text.format(**shown) if values else text


def ago(language: str, moment: datetime) -> str:
    minutes = int((datetime.now(UTC) - moment).total_seconds() // 60)
    if minutes < 1:
        return translate(language, "just now")
    if minutes < 60:
        return translate(language, "{n} min ago", n=minutes)
    if minutes < 48 * 60:
        return translate(language, "{n} h ago", n=minutes // 60)
    return moment.astimezone(UTC).date().isoformat()


def duration(language: str, seconds: float) -> str:
    if seconds < 60:
        return translate(language, "{n} s", n=f"{seconds:.1f}" if seconds < 10 else int(seconds))
    minutes, rest = divmod(int(seconds), 60)
    if minutes < 60:
        return translate(language, "{m} min {s} s", m=minutes, s=rest)
    return translate(language, "{h} h {m} min", h=minutes // 60, m=minutes % 60)


def number(value: float) -> str:
    return f"{value:,.0f}"


def dollars(cost: float | None) -> str:
    return "–" if cost is None else f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"


def utc(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")
