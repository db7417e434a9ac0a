"""What an adapter is, and the helpers that adapters share."""

import html
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from citewell_worker.search.hits import Hit
from citewell_worker.search.query import Query
from citewell_worker.search.urls import site
from citewell_worker.text.markdown import parse_date
from citewell_worker.wire import Call

_AGO = re.compile(r"(\d{1,4}) ?(min|hour|day|week|month|year|分钟|小时|天)\w* ?(ago|前)")
_DAYS = {"day": 1, "天": 1, "week": 7, "month": 30, "year": 365}
_MARKUP = re.compile(r"</?(?:b|em|strong|mark|span)\b[^<>]*>")


@dataclass(frozen=True)
class Ask:
    query: Query
    count: int
    language: str | None
    """In lower case, such as `en` or `zh-hant`."""
    need_content: bool
    question: str | None
    options: Mapping[str, Any]
    """Already checked against the provider's `options`."""

    @property
    def base_language(self) -> str | None:
        return self.language and self.language.partition("-")[0]

    @property
    def is_traditional(self) -> bool:
        return bool(re.match(r"zh-(hant|tw|hk|mo)", self.language or ""))

    def period(self, separator: str) -> str | None:
        """For providers that need both ends of a range."""
        if not (self.query.after or self.query.before):
            return None
        return f"{self.query.after or date(1970, 1, 1)}{separator}{self.query.before or today()}"


@dataclass(frozen=True)
class Provider:
    label: str
    url: str
    """The default address."""
    search: Callable[[Call, Ask], Awaitable[list[Hit]]]
    """Makes one call. It may index the reply freely: a wrong shape is reported as the provider's failure."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """What a job may set, each with its type."""
    phrases: Literal["exact", "passed", "none"] = "none"
    """Whether it matches a quoted phrase, passes it to engines that may, or knows nothing of phrases."""
    requests_per_second: float | None = None
    """A limit that its maker sets for everyone."""
    concurrency: int | None = None


def today() -> date:
    return datetime.now(UTC).date()


def day(value: Any) -> date | None:
    """A date as any provider writes it."""
    text = str(value or "").strip()
    if ago := _AGO.fullmatch(text):
        return today() - timedelta(days=min(int(ago[1]) * _DAYS.get(ago[2], 0), 36_500))
    return parse_date(text)


def _line(value: Any) -> str:
    return " ".join(html.unescape(_MARKUP.sub("", str(value or ""))).split())


def hit(
    url: str | None,
    title: Any,
    snippet: Any,
    *,
    published: Any = None,
    score: float | None = None,
    site_name: str | None = None,
    authority: float | None = None,
    text: str | None = None,
) -> Hit:
    """A hit from a provider's fields, any of which may be null."""
    url = (url or "").strip()
    return Hit(
        url,
        _line(title)[:300] or url,
        _line(snippet)[:2000],
        min(max(float(score or 0), 0), 1),
        day(published),
        _line(site_name) or site(url),
        authority,
        (text or "").strip() or None,
    )


def rows(value: Any) -> list[Any]:
    """A reply's list of results. Anything else in its place is not an empty result."""
    if not isinstance(value, list):
        raise TypeError("The results are not a list.")
    return value
