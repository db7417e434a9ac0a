import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Literal

from pydantic import StringConstraints

from citewell.errors import Refused, TimedOut, Unavailable
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit
from citewell_worker.wire import Call

_COUNTRIES = {"en": "us", "zh": "cn", "ja": "jp", "ko": "kr", "vi": "vn", "pt": "br", "sv": "se", "uk": "ua"}
_ADVICE = "For dependable search, set SEARXNG_URL or a provider's key, such as TAVILY_API_KEY."
# The library blocks and cannot be cancelled, so it gets threads of its own.
_THREADS = ThreadPoolExecutor(8, thread_name_prefix="ddgs")


def _text(proxy: str | None, query: str, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException, TimeoutException

    try:
        return DDGS(proxy=proxy, timeout=5).text(query, **arguments)
    except TimeoutException:
        raise TimedOut(f"Keyless search (ddgs) did not answer. {_ADVICE}") from None
    except DDGSException as error:
        # It hides refusals, so being blocked looks like finding nothing.
        if "No results found" in str(error):
            raise Refused(
                f"Keyless search (ddgs) found nothing, or is being blocked. {_ADVICE}", code="no_results"
            ) from None
        raise Unavailable(
            f"Keyless search (ddgs) cannot be reached. Check the network, or set CITEWELL_PROXY. {_ADVICE}"
        ) from None


async def search(call: Call, ask: Ask) -> list[Hit]:
    query = ask.query.text({"site", "-site", "phrase", "-word"}, max_chars=499)
    language = ask.base_language or ("zh" if re.search("[\u4e00-\u9fff]", query) else "en")
    country = "tw" if ask.is_traditional else _COUNTRIES.get(language, language)
    arguments = {"region": f"{country}-{language}", "max_results": ask.count, **ask.options}
    work = _THREADS.submit(_text, call.attempt.settings.proxy_for(call.url), query, arguments)
    try:
        found = await asyncio.wait_for(asyncio.wrap_future(work), call.seconds + 10)
    except TimeoutError:
        raise TimedOut(f"Keyless search (ddgs) did not answer. {_ADVICE}") from None
    return [hit(row.get("href"), row.get("title"), row.get("body")) for row in found]


PROVIDER = Provider(
    "keyless search (ddgs)",
    "https://duckduckgo.com",
    search,
    options={
        # The language becomes part of a host name.
        "region": Annotated[str, StringConstraints(pattern=r"^[a-z]{2}-[a-z]{2,3}$")],
        "timelimit": Literal["d", "w", "m", "y"],
        "safesearch": Literal["on", "moderate", "off"],
        "backend": str,
    },
    phrases="passed",
    requests_per_second=2,
)
