import re
from typing import Literal

import httpx

from citewell.errors import CitewellError, RateLimited, Refused, Unavailable
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call

# A word that starts with one of these picks an engine, a language or a time limit, or redirects.
_COMMAND = re.compile(r"(?<!\S)[!:<?]+")


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    if response.status_code == 403:
        return Refused(
            "SearXNG refused the JSON format. Enable it: add `json` to `search.formats` in its settings.yml.",
            code="bad_setting",
        )
    if response.status_code == 429 and "retry-after" not in response.headers:
        return RateLimited("SearXNG answered 429. Turn off `server.limiter` in its settings.yml.")
    return None


async def search(call: Call, ask: Ask) -> list[Hit]:
    language = ask.base_language
    if language == "zh":
        language = "zh-TW" if ask.is_traditional else "zh-CN"
    params = {
        "q": _COMMAND.sub("", ask.query.text({"site", "-site", "phrase", "-word"})),
        "format": "json",
        "language": language,
        **{
            name: ",".join(value) if isinstance(value, list) else value for name, value in ask.options.items()
        },
    }
    reply = await call.json(call.at("/search"), params=params, classify=_classify)
    results = rows(reply["results"])
    if not results and (failed := reply.get("unresponsive_engines")):
        engines = ", ".join(f"{engine[0]} ({engine[1]})" for engine in failed[:6])
        raise Unavailable(f"SearXNG found nothing, and its engines are not responding: {engines}.")
    return [
        hit(row.get("url"), row.get("title"), row.get("content"), published=row.get("publishedDate"))
        for row in results
    ]


PROVIDER = Provider(
    "SearXNG",
    "",
    search,
    options={
        "categories": str | list[str],
        "engines": str | list[str],
        "safesearch": Literal[0, 1, 2],
        "time_range": Literal["day", "week", "month", "year"],
    },
    phrases="passed",
)
