from datetime import date
from typing import Literal

import httpx

from citewell.errors import CitewellError
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call


def _written(day: date | None) -> str | None:
    return f"{day.month}/{day.day}/{day.year}" if day else None


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    return call.out_of_credit() if response.status_code == 401 and "quota" in response.text.lower() else None


async def search(call: Call, ask: Ask) -> list[Hit]:
    query = ask.query
    # It takes 20 domains, to include or to exclude but not both.
    domains = query.domains or [f"-{domain}" for domain in query.not_domains[:20]]
    body = {
        "query": query.text({"phrase"}),
        "max_results": min(ask.count, 20),
        "search_domain_filter": domains if len(domains) <= 20 else None,
        "search_language_filter": list(dict.fromkeys(code.partition("-")[0] for code in query.languages)),
        "search_after_date_filter": _written(query.after),
        "search_before_date_filter": _written(query.before),
        **ask.options,
    }
    if query.after or query.before:
        body.pop("search_recency_filter", None)
    reply = await call.json(call.at("/search"), body=body, headers=call.bearer, classify=_classify)
    return [
        hit(row.get("url"), row.get("title"), row.get("snippet"), published=row.get("date"))
        for row in rows(reply["results"])
    ]


PROVIDER = Provider(
    "Perplexity",
    "https://api.perplexity.ai",
    search,
    options={
        "country": str,
        "search_recency_filter": Literal["hour", "day", "week", "month", "year"],
        "search_context_size": Literal["low", "medium", "high"],
        "max_tokens_per_page": int,
    },
)
