from typing import Literal

import httpx

from citewell.errors import CitewellError
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    if response.status_code in (432, 433):
        return call.out_of_credit()
    return call.bad_key() if response.status_code == 403 else None


async def search(call: Call, ask: Ask) -> list[Hit]:
    query = ask.query
    body = {
        "query": query.text({"phrase"}, max_chars=399),
        "max_results": min(ask.count, 20),
        "include_domains": query.domains[:300],
        "exclude_domains": query.not_domains[:150],
        "start_date": query.after and str(query.after),
        "end_date": query.before and str(query.before),
        "include_raw_content": "markdown" if ask.need_content else None,
        **ask.options,
    }
    if query.after or query.before:
        body.pop("time_range", None)
    reply = await call.json(call.at("/search"), body=body, headers=call.bearer, classify=_classify)
    return [
        hit(
            row.get("url"),
            row.get("title"),
            row.get("content"),
            published=row.get("published_date"),
            score=row.get("score"),
            text=row.get("raw_content"),
        )
        for row in rows(reply["results"])
    ]


PROVIDER = Provider(
    "Tavily",
    "https://api.tavily.com",
    search,
    options={
        "search_depth": Literal["basic", "advanced", "fast", "ultra-fast"],
        "topic": Literal["general", "news", "finance"],
        "time_range": Literal["day", "week", "month", "year"],
        "include_raw_content": bool | Literal["markdown", "text"],
        "language": str,
        "filter_by_language": bool,
    },
)
